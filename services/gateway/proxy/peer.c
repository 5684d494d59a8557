#include "services/gateway/proxy/peer.h"

#include "lib/cleanup.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>

static void on_event(evutil_socket_t fd, short what, void *argument)
{
    (void)fd;
    struct peer *peer = argument;
    peer->may_read = true;
    peer->is_closing |= (what & EV_CLOSED) != 0;
    peer->wake(peer->context);
}

int peer_open(struct peer *peer, struct event_base *events, int fd, void (*wake)(void *context), void *context)
{
    *peer = (struct peer){ .fd = fd, .wake = wake, .context = context, .may_read = true };
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    peer->event = event_new(events, fd, EV_READ | EV_WRITE | EV_CLOSED | EV_ET | EV_PERSIST, on_event, peer);
    return peer->event && event_add(peer->event, NULL) == 0 ? 0 : -ENOMEM;
}

void peer_close(struct peer *peer, bool resets)
{
    if (peer->event)
        event_free(peer->event);
    /* A server's socket comes from control set to reset. */
    if (peer->fd >= 0)
        setsockopt(peer->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = resets }, sizeof(struct linger));
    SSL_free(peer->tls);
    closep(&peer->fd);
    buffer_clear(&peer->in);
    buffer_clear(&peer->out);
    *peer = (struct peer){ .fd = -1 };
}

static void peer_fail(struct peer *peer)
{
    peer->has_failed = peer->has_ended = true;
    buffer_clear(&peer->out);
}

void peer_start_tls(struct peer *peer, SSL *tls)
{
    peer->tls = tls;
    if (!tls || !SSL_set_fd(tls, peer->fd))
        peer_fail(peer);
}

/* Turns the result of an SSL call into that of read() or write(). OpenSSL's error queue must be left empty. */
static ssize_t tls_result(struct peer *peer, int result)
{
    int why = result > 0 ? SSL_ERROR_NONE : SSL_get_error(peer->tls, result);
    if (why == SSL_ERROR_NONE || why == SSL_ERROR_ZERO_RETURN)
        return why == SSL_ERROR_NONE ? result : 0;
    ERR_clear_error();
    errno = why == SSL_ERROR_WANT_READ || why == SSL_ERROR_WANT_WRITE ? EAGAIN : EPROTO;
    return -1;
}

int peer_handshake(struct peer *peer, struct error *err)
{
    if (peer->has_failed)
        return error_set(err, -EPROTO, "TLS could not be set up");
    ERR_clear_error();
    int result = SSL_do_handshake(peer->tls);
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ssize_t status = tls_result(peer, result);
    if (status > 0 || (status < 0 && errno == EAGAIN))
        return status > 0;

    long verification = SSL_get_verify_result(peer->tls);
    if (verification != X509_V_OK)
        return error_set(err, -EPROTO, "its certificate is not trusted: %s",
                         X509_verify_cert_error_string(verification));
    return error_set(err, -EPROTO, "the TLS handshake failed: %s", reason ? reason : "the connection was closed");
}

struct span peer_peek(struct peer *peer, uint8_t *room, size_t size)
{
    ssize_t got = recv(peer->fd, room, size, MSG_PEEK);
    if (got < 0 && errno != EAGAIN)
        peer_fail(peer);
    peer->is_closing |= got == 0;
    return (struct span){ room, got > 0 ? (size_t)got : 0 };
}

bool peer_is_full(const struct peer *peer)
{
    return peer->in.size >= PEER_BUFFER_BYTES;
}

bool peer_fill(struct peer *peer)
{
    bool moved = false;
    while (peer->may_read && !peer->has_ended && !peer_is_full(peer)) {
        size_t size = PEER_BUFFER_BYTES - peer->in.size;
        uint8_t *room = buffer_reserve(&peer->in, size);
        ssize_t got = -1;
        if (room)
            got = peer->tls ? tls_result(peer, SSL_read(peer->tls, room, (int)size)) : read(peer->fd, room, size);
        if (got < 0 && errno == EAGAIN) {
            peer->may_read = false;
            break;
        }
        if (got < 0)
            peer_fail(peer);
        else
            buffer_commit(&peer->in, (size_t)got);
        peer->has_ended |= got == 0;
        moved = true;
    }
    return moved;
}

bool peer_has_room(const struct peer *peer)
{
    return peer->out.size < PEER_BUFFER_BYTES;
}

void peer_write(struct peer *peer, const void *bytes, size_t size)
{
    if (!peer->has_failed && !peer->is_shut && buffer_append(&peer->out, bytes, size) < 0)
        peer_fail(peer);
}

bool peer_flush(struct peer *peer)
{
    bool moved = false;
    while (peer->out.size > 0) {
        ssize_t sent = peer->tls ? tls_result(peer, SSL_write(peer->tls, peer->out.data, (int)peer->out.size))
                                 : write(peer->fd, peer->out.data, peer->out.size);
        if (sent < 0 && errno == EAGAIN)
            break;
        moved = true;
        if (sent > 0) {
            buffer_consume(&peer->out, (size_t)sent);
            continue;
        }
        /* It takes no more, but may have answered before it closed: the reader finds out, unless it is done. */
        peer->has_failed |= peer->has_ended;
        buffer_clear(&peer->out);
        peer->is_shut = peer->may_read = true;
    }
    return moved;
}

bool peer_shut(struct peer *peer)
{
    if (peer->is_shut || peer->out.size > 0)
        return false;
    int result = peer->tls && !peer->has_failed ? SSL_shutdown(peer->tls) : 0;
    if (result < 0 && tls_result(peer, result) < 0 && errno == EAGAIN)
        return false;
    shutdown(peer->fd, SHUT_WR);
    peer->is_shut = true;
    return true;
}

void peer_trim(struct peer *peer)
{
    if (peer->in.size == 0)
        buffer_clear(&peer->in);
    if (peer->out.size == 0)
        buffer_clear(&peer->out);
}

#include "services/api/http/peer.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#define RECEIVE_BYTES (16 * 1024)
#define RECEIVES_IN_A_ROW 16

/* A client that has vanished is noticed this long after its last sign of life, plus the probes. */
#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_INTERVAL_S 5

/* How long a client may take over the last bytes, and then to close its side. */
#define PARTING_SEND_MS 60000
#define PARTING_CLOSE_MS 1000

static void set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof(value));
}

struct peer peer_of(int fd, struct span early)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    return (struct peer){ .fd = fd, .early = early };
}

static int send_some(struct peer *peer)
{
    ssize_t sent = send(peer->fd, peer->out.data, peer->out.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -ECONNRESET;
    buffer_consume(&peer->out, (size_t)sent);
    return 0;
}

static int receive_some(struct peer *peer, peer_take_fn *take, void *context)
{
    uint8_t bytes[RECEIVE_BYTES];
    for (int i = 0; i < RECEIVES_IN_A_ROW; i++) {
        ssize_t size = recv(peer->fd, bytes, sizeof(bytes), MSG_DONTWAIT);
        if (size < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : -ECONNRESET;
        peer->has_ended = size == 0;
        int r = size > 0 ? take(context, (struct span){ bytes, (size_t)size }) : 0;
        if (r < 0 || (size_t)size < sizeof(bytes))
            return r;
    }
    return 0;
}

int peer_wait(struct peer *peer, struct waitset *set, peer_take_fn *take, void *context)
{
    if (take && peer->early.size > 0) {
        struct span early = peer->early;
        peer->early = (struct span){ 0 };
        return take(context, early);
    }

    if (peer->out.size > 0) {
        int r = send_some(peer);
        if (r < 0)
            return r;
        /* The owner may have been holding back until there was room. */
        if (peer->out.size == 0)
            waitset_hurry(set);
    }

    bool reads = take && !peer->has_ended;
    short ready = waitset_wait(set, peer->fd, (short)((reads ? POLLIN : 0) | (peer->out.size > 0 ? POLLOUT : 0)));
    if (ready & POLLIN)
        return receive_some(peer, take, context);
    return ready & (POLLERR | POLLHUP | POLLNVAL) ? -ECONNRESET : 0;
}

static int discard(void *context, struct span bytes)
{
    (void)context;
    (void)bytes;
    return 0;
}

static int wait_discarding(struct peer *peer, struct deadline until)
{
    struct waitset set = waitset_until(until);
    return deadline_passed(until) ? -ETIMEDOUT : peer_wait(peer, &set, discard, NULL);
}

void peer_part(struct peer *peer)
{
    int r = 0;
    for (struct deadline until = deadline_in(PARTING_SEND_MS); r == 0 && peer->out.size > 0;)
        r = wait_discarding(peer, until);
    buffer_clear(&peer->out);

    /* Closing a socket with unread input resets it, and the client would lose what it has not read yet. */
    (void)shutdown(peer->fd, SHUT_WR);
    for (struct deadline until = deadline_in(PARTING_CLOSE_MS); r == 0 && !peer->has_ended;)
        r = wait_discarding(peer, until);
}

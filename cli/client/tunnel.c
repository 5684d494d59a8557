#include "cli/client/tunnel.h"

#include "cli/client/call.h"
#include "cli/client/websocket.h"
#include "lib/cleanup.h"

#include <sys/socket.h>

#define READ_BYTES ((size_t)256 * 1024)

/* With half_close, an empty message ends its direction. */
struct tunnel {
    struct websocket *socket;
    int fd;
    uint8_t *scratch;
    struct reader undelivered; /* What is left of the last message. */
    bool local_has_ended;
    bool is_over;
};

static bool must_wait(void)
{
    return errno == EAGAIN || errno == EINTR;
}

/* Each of these two returns 1 if it got something done, and 0 if it has to wait. */
static int move_to_local(struct tunnel *tunnel, struct error *err)
{
    if (tunnel->undelivered.left > 0) {
        ssize_t count = send(tunnel->fd, tunnel->undelivered.next, tunnel->undelivered.left, MSG_NOSIGNAL);
        tunnel->is_over |= count < 0 && !must_wait();
        return count > 0 && reader_skip(&tunnel->undelivered, (size_t)count);
    }

    struct span message = { 0 };
    int r = websocket_receive(tunnel->socket, &message, err);
    tunnel->is_over |= r == -ESHUTDOWN;
    if (r < 0)
        return r == -EAGAIN || r == -ESHUTDOWN ? 0 : r;
    tunnel->undelivered = reader_of(message.data, message.size);
    if (message.size == 0)
        (void)shutdown(tunnel->fd, SHUT_WR);
    return 1;
}

static bool wants_local_bytes(const struct tunnel *tunnel)
{
    return !tunnel->local_has_ended && websocket_unsent_bytes(tunnel->socket) == 0;
}

static int move_to_guest(struct tunnel *tunnel, struct error *err)
{
    int r = websocket_flush(tunnel->socket, err);
    if (r < 0 || !wants_local_bytes(tunnel))
        return r;

    ssize_t count = recv(tunnel->fd, tunnel->scratch, READ_BYTES, 0);
    if (count < 0) {
        tunnel->is_over |= !must_wait();
        return 0;
    }
    tunnel->local_has_ended = count == 0;
    r = websocket_send(tunnel->socket, false, (struct span){ tunnel->scratch, (size_t)count }, err);
    return r < 0 ? r : 1;
}

static int tunnel_step(struct tunnel *tunnel, int interrupt_fd, struct error *err)
{
    int inward = move_to_guest(tunnel, err);
    int outward = inward < 0 ? inward : move_to_local(tunnel, err);
    if (outward < 0 || tunnel->is_over)
        return outward < 0 ? outward : 0;

    bool is_delivering = tunnel->undelivered.left > 0;
    short local_events = (short)((wants_local_bytes(tunnel) ? POLLIN : 0) | (is_delivering ? POLLOUT : 0));
    struct pollfd waits[] = { { .fd = interrupt_fd, .events = POLLIN },
                              { .fd = local_events ? tunnel->fd : -1, .events = local_events },
                              websocket_pollfd(tunnel->socket, !is_delivering) };
    if (poll(waits, ARRAY_SIZE(waits), inward || outward ? 0 : -1) < 0 && errno != EINTR)
        return error_errno(err, -errno, "cannot wait for the connection");
    return waits[0].revents ? error_set(err, -EINTR, "interrupted") : 0;
}

int tunnel_carry(struct client *client, struct session_id session, int fd, struct error *err)
{
    CLEANUP(freep) uint8_t *scratch = malloc(READ_BYTES);
    if (!scratch)
        return error_no_memory(err);

    /* The API key opens the session for all its life, where its token would last five minutes. */
    struct api_path path;
    api_path_format(&path, "/v1/sessions/%s/proxy?half_close=true", session.text);
    CLEANUP(websocket_freep) struct websocket *socket = NULL;
    struct retry retry = { 0 };
    int r = 0;
    do
        r = websocket_open(client, path.text, &socket, err);
    while (r < 0 && client_retries(client, &retry, err));

    struct tunnel tunnel = { .socket = socket, .fd = fd, .scratch = scratch };
    while (r == 0 && !tunnel.is_over)
        r = tunnel_step(&tunnel, client->interrupt_fd, err);
    return r;
}

#include "guest/tunnel/tunnel.h"

#include "guest/stream/table.h"
#include "guest/system/identity.h"
#include "lib/cleanup.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#define CONNECT_MAX_MS 10000

struct tunnel {
    struct stream stream;
    struct feed feed;
    struct intake intake;
    uint16_t port;
    bool has_tried_ipv4;
    struct watcher connecting; /* Its descriptor is -1 once connected. */
    struct alarm connect_timeout;
    struct call_queue dials;
};

static void tunnel_free(struct stream *stream)
{
    struct tunnel *tunnel = OWNER_OF(stream, struct tunnel, stream);
    struct error err = { 0 };
    call_finish_all(&tunnel->dials, error_set(&err, -EBADF, "the tunnel was closed"), &err);
    watcher_close(&tunnel->connecting);
    alarm_cancel(&tunnel->connect_timeout);
    feed_clear(&tunnel->feed);
    intake_clear(&tunnel->intake);
    free(tunnel);
}

static const struct stream_kind tunnel_kind = { .name = "tunnel", .free = tunnel_free, .can_be_closed = true };

static void give_up(struct tunnel *tunnel, int code)
{
    struct error err = { 0 };
    bool is_refusal = code != -EMFILE && code != -ENFILE && code != -ENOMEM;
    (void)error_errno(&err, code, "cannot connect to port %u in the sandbox", tunnel->port);
    call_finish_all(&tunnel->dials, is_refusal ? -ECONNREFUSED : code, &err);
    stream_table_drop(&tunnel->stream);
}

static int start_connecting(struct tunnel *tunnel, const struct sockaddr *address, socklen_t size)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    tunnel->connecting.fd = fd;
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        (connect(fd, address, size) < 0 && errno != EINPROGRESS))
        return -errno;
    return watcher_set(&tunnel->connecting, EPOLLOUT);
}

/* A server that was told "localhost" may listen on ::1 alone. */
static void try_ipv6_after(struct tunnel *tunnel, int code)
{
    struct sockaddr_in6 address = { .sin6_family = AF_INET6,
                                    .sin6_port = htons(tunnel->port),
                                    .sin6_addr = IN6ADDR_LOOPBACK_INIT };
    bool is_last = tunnel->has_tried_ipv4;
    tunnel->has_tried_ipv4 = true;
    watcher_close(&tunnel->connecting);
    if (is_last || start_connecting(tunnel, (struct sockaddr *)&address, sizeof(address)) < 0)
        give_up(tunnel, code);
}

static void on_connected(struct watcher *watcher, uint32_t events)
{
    (void)events;
    struct tunnel *tunnel = OWNER_OF(watcher, struct tunnel, connecting);
    int code = 0;
    if (getsockopt(watcher->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof(code) }) < 0 || code) {
        try_ipv6_after(tunnel, code ? -code : -errno);
        return;
    }
    int input_fd = fcntl(watcher->fd, F_DUPFD_CLOEXEC, 0);
    if (input_fd < 0) {
        give_up(tunnel, -errno);
        return;
    }
    alarm_cancel(&tunnel->connect_timeout);
    intake_open(&tunnel->intake, input_fd, INTAKE_SOCKET);
    feed_start(&tunnel->feed, watcher_take(watcher), -1);
    call_finish_all(&tunnel->dials, 0, NULL);
}

static void on_connect_timeout(struct alarm *alarm)
{
    give_up(OWNER_OF(alarm, struct tunnel, connect_timeout), -ETIMEDOUT);
}

static void on_received(struct feed *feed)
{
    if (!feed_has_sources(feed))
        feed_end(feed, NULL);
}

static int tunnel_new(const Guest__Dial *request, struct tunnel **out, struct error *err)
{
    struct tunnel *tunnel = malloc(sizeof(*tunnel));
    if (!tunnel)
        return error_no_memory(err);
    *tunnel = (struct tunnel){
        .stream = { .kind = &tunnel_kind, .feed = &tunnel->feed, .intake = &tunnel->intake },
        .port = (uint16_t)request->port,
        .connecting = { .fd = -1, .ready = on_connected },
        .connect_timeout.due = on_connect_timeout,
        .dials = TAILQ_HEAD_INITIALIZER(tunnel->dials),
    };
    feed_init(&tunnel->feed, identity_current()->epoch);
    tunnel->feed.is_exclusive = true;
    tunnel->feed.stirred = on_received;
    intake_init(&tunnel->intake);
    int r = stream_table_add(&tunnel->stream, request->stream, err);
    if (r >= 0)
        *out = tunnel;
    return r;
}

static int dial_again(struct stream *stream, struct call *call, struct error *err)
{
    int r = stream_expect_kind(stream, &tunnel_kind, err);
    if (r < 0)
        return r;
    struct tunnel *tunnel = OWNER_OF(stream, struct tunnel, stream);
    if (tunnel->connecting.fd >= 0)
        call_park(call, &tunnel->dials, NULL);
    else
        call_finish(call, 0, NULL);
    return 0;
}

int serve_dial(struct call *call, struct error *err)
{
    const Guest__Dial *request = call->request->dial;
    if (!request->port || request->port > UINT16_MAX)
        return error_set(err, -EINVAL, "a port is a number from 1 to %d", UINT16_MAX);
    struct stream *known = stream_table_peek(request->stream);
    if (known)
        return dial_again(known, call, err);

    struct tunnel *tunnel = NULL;
    int r = tunnel_new(request, &tunnel, err);
    if (r < 0)
        return r;
    call_park(call, &tunnel->dials, NULL);
    stream_table_expire(&tunnel->stream, STREAM_ABANDONED_MS);
    alarm_set(&tunnel->connect_timeout, CONNECT_MAX_MS);
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons(tunnel->port),
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    r = start_connecting(tunnel, (struct sockaddr *)&address, sizeof(address));
    if (r < 0)
        try_ipv6_after(tunnel, r);
    return 0;
}

#include "services/gateway/control/dial.h"

#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <arpa/inet.h>
#include <http_parser.h>
#include <string.h>

#define CONNECT_MS 10000
#define CONNECT_WITH_CHOICE_MS 3000
#define TUNNEL_MS 30000

struct dial {
    struct control *control;
    struct addresses addresses; /* The server's, or the upstream proxy's. */
    size_t next;
    uint16_t port;
    int fd;
    struct error failure;
    struct dial_watcher watcher;

    /* Through an upstream proxy. */
    char target[HOST_NAME_SIZE + sizeof(":65535")];
    in_addr_t target_address;
    http_parser reply;
    struct deadline deadline;
};

static void dial_end(struct dial *dial, int result)
{
    if (result < 0)
        closep(&dial->fd);
    in_addr_t address = *dial->target || result < 0 ? dial->target_address : dial->addresses.list[dial->next - 1];
    dial->watcher.done(dial->watcher.context, dial->fd, address, result < 0 ? &dial->failure : NULL);
    free(dial);
}

static void dial_wait(struct dial *dial, short what, unsigned timeout_ms, event_callback_fn next)
{
    struct timeval timeout = timeval_of_ms(timeout_ms);
    if (event_base_once(dial->control->events, dial->fd, what, next, dial, &timeout) < 0)
        dial_end(dial, error_no_memory(&dial->failure));
}

static int on_reply_end(http_parser *parser)
{
    http_parser_pause(parser, 1);
    return 0;
}

/* It takes from the socket only what belongs to the reply: the rest is the server's. */
static void on_tunnel_reply(evutil_socket_t fd, short what, void *argument)
{
    static const http_parser_settings settings = { .on_headers_complete = on_reply_end };
    struct dial *dial = argument;
    char bytes[1024];
    ssize_t size = what & EV_READ ? recv(fd, bytes, sizeof(bytes), MSG_PEEK) : -1;
    size_t parsed = size > 0 ? http_parser_execute(&dial->reply, &settings, bytes, (size_t)size) : 0;
    /* It pauses on the head's last byte. */
    bool is_whole = HTTP_PARSER_ERRNO(&dial->reply) == HPE_PAUSED;
    if (size <= 0 || (!is_whole && parsed != (size_t)size) || recv(fd, bytes, parsed + is_whole, 0) < 0)
        dial_end(dial, error_set(&dial->failure, -EPROTO, "the upstream proxy gave no proper answer"));
    else if (!is_whole)
        dial_wait(dial, EV_READ, (unsigned)deadline_left_ms(dial->deadline), on_tunnel_reply);
    else if (dial->reply.status_code / 100 != 2)
        dial_end(dial,
                 error_set(&dial->failure, -ECONNREFUSED, "the upstream proxy answered %u", dial->reply.status_code));
    else
        dial_end(dial, 0);
}

static int tunnel_ask(struct dial *dial)
{
    const char *login = dial->control->upstream_proxy.login;
    CLEANUP(buffer_clear) struct buffer request = { 0 };
    if (buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", dial->target, dial->target) < 0 ||
        (*login && (buffer_printf(&request, "Proxy-Authorization: Basic ") < 0 ||
                    base64_encode(login, strlen(login), &request) < 0 || buffer_printf(&request, "\r\n") < 0)) ||
        buffer_printf(&request, "\r\n") < 0)
        return error_no_memory(&dial->failure);
    if (send(dial->fd, request.data, request.size, MSG_NOSIGNAL) != (ssize_t)request.size)
        return error_set(&dial->failure, -EPIPE, "the upstream proxy closed the connection");
    http_parser_init(&dial->reply, HTTP_RESPONSE);
    dial->deadline = deadline_in(TUNNEL_MS);
    return 0;
}

static void dial_next(struct dial *dial, int last_failure);

static void on_connected(evutil_socket_t fd, short what, void *argument)
{
    struct dial *dial = argument;
    int failure = ETIMEDOUT;
    if (what & EV_WRITE)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof(failure) });
    if (failure)
        dial_next(dial, failure);
    else if (!*dial->target)
        dial_end(dial, 0);
    else if (tunnel_ask(dial) < 0)
        dial_end(dial, -EIO);
    else
        dial_wait(dial, EV_READ, TUNNEL_MS, on_tunnel_reply);
}

/* If the proxy is killed, as when the host's lease lapses, what it has not sent yet must not arrive later. */
static int socket_prepare(int fd)
{
    if (setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 }, sizeof(struct linger)) < 0)
        return -1;
    return setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
}

static void dial_next(struct dial *dial, int last_failure)
{
    while (dial->next < dial->addresses.count) {
        closep(&dial->fd);
        struct sockaddr_in to = { AF_INET, htons(dial->port), { dial->addresses.list[dial->next++] } };
        dial->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        int r = dial->fd < 0 ? 0 : egress_bind(&dial->control->settings->egress, dial->fd);
        if (r < 0) {
            dial_end(dial,
                     error_errno(&dial->failure, r, "cannot leave by gateway.egress_interface or egress_address"));
            return;
        }
        if (dial->fd >= 0 && socket_prepare(dial->fd) == 0 &&
            (connect(dial->fd, &to, sizeof(to)) == 0 || errno == EINPROGRESS)) {
            struct sockaddr_in from = { 0 };
            getsockname(dial->fd, &from, &(socklen_t){ sizeof(from) });
            dial->watcher.attempted(dial->watcher.context, &from, &to);
            dial_wait(dial, EV_WRITE, dial->next < dial->addresses.count ? CONNECT_WITH_CHOICE_MS : CONNECT_MS,
                      on_connected);
            return;
        }
        last_failure = errno;
    }
    dial_end(dial, error_errno(&dial->failure, -last_failure, "cannot connect%s",
                               *dial->target ? " to the upstream proxy" : ""));
}

static void on_proxy_found(void *context, const struct addresses *found, const struct error *failure)
{
    struct dial *dial = context;
    dial->addresses = *found;
    if (failure)
        dial_end(dial, error_set(&dial->failure, -ENOENT, "the upstream proxy: %s", failure->message));
    else
        dial_next(dial, EHOSTUNREACH);
}

void dial_start(struct control *control, const char *name, const struct addresses *addresses, uint16_t port,
                struct dial_watcher watcher)
{
    struct dial *dial = malloc(sizeof(*dial));
    if (!dial) {
        watcher.done(watcher.context, -1, 0, &(struct error){ ERROR_INTERNAL, "out of memory" });
        return;
    }
    *dial = (struct dial){ control, *addresses, .port = port, .fd = -1, .watcher = watcher };
    const struct upstream_proxy *proxy = &control->upstream_proxy;
    if (!*proxy->host) {
        dial_next(dial, EHOSTUNREACH);
        return;
    }
    char address[INET_ADDRSTRLEN];
    dial->target_address = addresses->list[0];
    inet_ntop(AF_INET, &dial->target_address, address, sizeof(address));
    text_format(dial->target, sizeof(dial->target), "%s:%u", *name ? name : address, port);
    dial->port = proxy->port;
    resolver_look_up(control->resolver, proxy->host, on_proxy_found, dial);
}

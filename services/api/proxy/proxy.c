#include "services/api/proxy/proxy.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/text.h"
#include "services/api/http/credential.h"
#include "services/api/http/handshake.h"
#include "services/api/http/status.h"
#include "services/api/proxy/relay.h"

#include <inttypes.h>
#include <string.h>

/* How long the server may take over each part of a request's body, and then over the head of its reply. */
#define PATIENCE_MS 600000

/* The HTTP library sends no reply before it has the whole request, so one that comes sooner has to be kept. */
#define EARLY_REPLY_MAX_BYTES ((size_t)4 * 1024 * 1024)

struct proxy {
    struct http_exchange *http;
    struct tunnel tunnel;
    struct upstream reply;
    enum relay_framing framing;
    proxy_headers_fn *add_headers;
};

static void proxy_free(void *context)
{
    struct proxy *proxy = context;
    tunnel_clear(&proxy->tunnel);
    upstream_clear(&proxy->reply);
    free(proxy);
}

/* The faults of the guest's server get a gateway's status. */
static int blame_server(int code, struct error *err)
{
    if (code == -ECONNREFUSED || code == -EPROTO || code == -ETIME) {
        err->kind = ERROR_UNAVAILABLE;
        return failure_set_status(err, code, code == -ETIME ? 504 : 502);
    }
    return code;
}

/* The proxy lasts as long as the exchange. */
static int proxy_open(struct http_exchange *http, const struct proxy_target *target, struct proxy **out,
                      struct error *err)
{
    struct proxy *proxy = calloc(1, sizeof(*proxy));
    if (!proxy)
        return error_no_memory(err);
    proxy->http = http;
    upstream_init(&proxy->reply, strcmp(http_method(http), "HEAD") == 0);
    http_defer(http, proxy_free, proxy);

    *out = proxy;
    return blame_server(tunnel_open(&proxy->tunnel, &target->guest, &target->tunnel, err), err);
}

static void run_relay(void *context, int fd, struct span early)
{
    struct proxy *proxy = context;
    relay_run(&proxy->tunnel, proxy->framing, fd, early);
}

int proxy_tcp(struct http_exchange *http, const struct proxy_target *target, bool half_close, struct error *err)
{
    struct proxy *proxy = NULL;
    int r = handshake_check(http, err);
    if (r >= 0)
        r = proxy_open(http, target, &proxy, err);
    if (r < 0)
        return r;

    proxy->framing = half_close ? RELAY_HALVES : RELAY_MESSAGES;
    struct protocol_offer offer = protocol_offer_parse(http_header(http, HANDSHAKE_PROTOCOL_HEADER));
    return handshake_accept(http, offer.answer, run_relay, proxy, err);
}

static int step(struct proxy *proxy, struct waitset *set, struct error *err)
{
    struct buffer *received = &proxy->tunnel.received;
    /* With room for more than one chunk, the next read sets off before this one goes to the client. */
    int r = tunnel_step(&proxy->tunnel, GUEST_CHUNK_BYTES + 1, set, err);
    if (r == 0 && received->size > 0) {
        r = upstream_feed(&proxy->reply, (struct span){ received->data, received->size }, err);
        buffer_clear(received);
        waitset_hurry(set);
    }
    if (r >= 0 && proxy->tunnel.has_ended)
        r = upstream_feed(&proxy->reply, NO_DATA, err);
    return r;
}

/* Moves bytes both ways until the condition holds. */
static int advance(struct proxy *proxy, bool (*is_done)(const struct proxy *), struct deadline until, struct error *err)
{
    for (;;) {
        struct waitset set = waitset_until(until);
        int r = step(proxy, &set, err);
        if (r >= 0 && proxy->reply.body.size > EARLY_REPLY_MAX_BYTES)
            r = error_set(err, -EPROTO, "the server in the sandbox sent over %zu bytes before it had the whole request",
                          EARLY_REPLY_MAX_BYTES);
        if (r < 0)
            return r;
        if (is_done(proxy)) {
            tunnel_leave(&proxy->tunnel);
            return 0;
        }

        if (deadline_passed(until))
            return error_set(err, -ETIME, "the server in the sandbox did nothing for %d s", PATIENCE_MS / 1000);
        if (waitset_wait(&set, http_client_fd(proxy->http), POLLRDHUP))
            return wakeup_failed(err, -ECONNRESET);
    }
}

static bool can_take_more(const struct proxy *proxy)
{
    /* Nothing is stepped while the client is awaited, so unless more is at hand all that came has to go first. */
    return proxy->reply.is_whole || !proxy->tunnel.is_sending ||
           (tunnel_has_room(&proxy->tunnel) && http_body_is_waiting(proxy->http));
}

static bool has_head(const struct proxy *proxy)
{
    return proxy->reply.has_head;
}

static bool has_part(const struct proxy *proxy)
{
    return proxy->reply.body.size > 0 || proxy->reply.is_whole;
}

static int send_text(struct proxy *proxy, const char *text, struct error *err)
{
    return tunnel_send(&proxy->tunnel, (struct span){ (const uint8_t *)text, strlen(text) }, err);
}

/* No bytes is the end of the body. */
static int send_body(struct proxy *proxy, struct span bytes, struct error *err)
{
    if (http_body_size(proxy->http) != HTTP_SIZE_UNKNOWN)
        return tunnel_send(&proxy->tunnel, bytes, err);

    char size_line[32];
    text_format(size_line, sizeof(size_line), "%zx\r\n", bytes.size);
    int r = send_text(proxy, size_line, err);
    if (r >= 0)
        r = tunnel_send(&proxy->tunnel, bytes, err);
    return r < 0 ? r : send_text(proxy, "\r\n", err);
}

static int take_body(void *context, struct span bytes, struct error *err)
{
    struct proxy *proxy = context;
    if (proxy->reply.is_whole)
        return 0;
    int r = send_body(proxy, bytes, err);
    if (r >= 0)
        r = advance(proxy, can_take_more, deadline_in(PATIENCE_MS), err);
    return blame_server(r, err);
}

static int next_part(void *context, struct buffer *out)
{
    struct proxy *proxy = context;
    struct error err = { 0 };
    int r = has_part(proxy) ? 0 : advance(proxy, has_part, DEADLINE_NEVER, &err);
    if (r < 0)
        return r;

    struct buffer empty = *out;
    *out = proxy->reply.body;
    proxy->reply.body = empty;
    return !proxy->reply.is_whole;
}

static int start_reply(struct proxy *proxy, struct error *err)
{
    struct upstream *reply = &proxy->reply;
    if (reply->status == 204)
        return http_reply(proxy->http, reply->status, NULL, "", 0, err);
    if (reply->status != 101)
        return http_reply_stream(proxy->http, reply->status, NULL, reply->size_bytes, next_part, proxy, err);
    if (!handshake_is_requested(proxy->http))
        return error_set(err, -EPROTO, "the server in the sandbox switched protocols unasked");

    proxy->tunnel.received = reply->body;
    reply->body = (struct buffer){ 0 };
    return http_reply_upgrade(proxy->http, run_relay, proxy, err);
}

static int take_end(void *context, struct error *err)
{
    struct proxy *proxy = context;
    int r = send_body(proxy, NO_DATA, err);
    if (r >= 0)
        r = advance(proxy, has_head, deadline_in(PATIENCE_MS), err);
    if (r >= 0)
        r = start_reply(proxy, err);
    if (r >= 0)
        r = proxy->add_headers(proxy->http, proxy->tunnel.options.port, &proxy->reply, err);
    return blame_server(r, err);
}

int proxy_append_framing(const struct http_exchange *http, struct buffer *out)
{
    uint64_t size_bytes = http_body_size(http);
    if (handshake_is_requested(http))
        return buffer_printf(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    if (size_bytes == HTTP_SIZE_UNKNOWN)
        return buffer_printf(out, "Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n");
    if (http_header(http, "Content-Length"))
        return buffer_printf(out, "Connection: close\r\nContent-Length: %" PRIu64 "\r\n\r\n", size_bytes);
    return buffer_printf(out, "Connection: close\r\n\r\n");
}

int proxy_http(struct http_exchange *http, const struct proxy_target *target, const struct buffer *head,
               proxy_headers_fn *add_headers, struct error *err)
{
    static const struct http_receiver receiver = { .take = take_body, .finish = take_end };

    if (handshake_is_requested(http) && http_body_size(http) > 0)
        return error_refuse(err, ERROR_INVALID, "a request for an upgrade must have no body");

    struct proxy *proxy = NULL;
    int r = proxy_open(http, target, &proxy, err);
    if (r >= 0)
        r = tunnel_send(&proxy->tunnel, (struct span){ head->data, head->size }, err);
    if (r < 0)
        return r;

    proxy->add_headers = add_headers;
    tunnel_leave(&proxy->tunnel);
    http_receive(http, &receiver, proxy);
    return 0;
}

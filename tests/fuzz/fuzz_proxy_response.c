/* A server's response on its way to the guest, inflated and masked. However it is cut into pieces, the body that the
 * guest reads holds no secret, and the proxy's buffers stay bounded. */
#include "lib/cleanup.h"
#include "services/gateway/proxy/exchange.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

#define SECRET "s3cret"
/* One step's kibibyte may inflate to a mebibyte. */
#define HELD_MAX_BYTES ((size_t)2 * 1024 * 1024)

static void ignore_timer(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what, (void)argument;
}

/* Returns whether the flow goes on. */
static bool forward(struct flow *flow, struct buffer *seen)
{
    for (bool has_moved = true; has_moved && flow->stage == STAGE_HTTP;) {
        has_moved = response_step(flow);
        struct buffer *out = &flow->guest.out;
        assert(out->size <= HELD_MAX_BYTES && flow->exchange->response_body.size <= HELD_MAX_BYTES);
        assert(buffer_append(seen, out->data, out->size) == 0);
        buffer_consume(out, out->size);
    }
    return flow->stage == STAGE_HTTP;
}

static void read_as_guest(struct buffer *seen, bool is_whole)
{
    CLEANUP(message_clear) struct message response = { 0 };
    CLEANUP(buffer_clear) struct buffer body = { 0 };
    struct error err = { 0 };
    int r;
    do
        r = message_read_head(&response, EXPECT_RESPONSE, seen, &err);
    while (r > 0 && response.parser.status_code < HTTP_STATUS_OK);
    for (r = r > 0 ? 0 : -EBADMSG; r >= 0 && !response.is_whole;)
        r = message_read_body(&response, seen, SIZE_MAX, true, &body, &err);

    assert(body.size == 0 || !memmem(body.data, body.size, SECRET, strlen(SECRET)));
    assert(!is_whole || (r >= 0 && seen->size == 0));
}

static void respond(struct proxy *proxy, struct reader rest, size_t step)
{
    struct flow flow = { .proxy = proxy, .guest.fd = -1, .upstream.peer.fd = -1 };
    flow.timer = evtimer_new(proxy->events, ignore_timer, NULL);
    exchange_start(&flow);
    flow.exchange->is_masked = true;
    flow.exchange->request.parser = (http_parser){ .method = HTTP_GET, .http_major = 1, .http_minor = 1 };

    CLEANUP(buffer_clear) struct buffer seen = { 0 };
    struct peer *server = &flow.upstream.peer;
    bool goes_on = true;
    for (struct span part; goes_on && rest.left > 0 && reader_span(&rest, MIN(step, rest.left), &part);) {
        assert(buffer_append(&server->in, part.data, part.size) == 0);
        goes_on = forward(&flow, &seen);
    }
    server->has_ended = true;
    forward(&flow, &seen);
    read_as_guest(&seen, flow.exchange->response_phase == RESPONSE_DONE);

    exchange_free(flow.exchange);
    peer_close(server, false);
    peer_close(&flow.guest, false);
    event_free(flow.timer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct proxy proxy;
    if (!proxy.events) {
        proxy.events = event_base_new();
        assert(proxy.events && secrets_add(&proxy.secrets, SECRET) == 0);
    }
    if (size > HEAD_MAX_BYTES / 4)
        return 0;
    respond(&proxy, reader_of(data, size), size);
    respond(&proxy, reader_of(data, size), 3);
    return 0;
}

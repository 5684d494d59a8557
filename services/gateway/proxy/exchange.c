#include "services/gateway/proxy/exchange.h"

#include "lib/cleanup.h"

/* How long a connection may wait for its next request's head. */
#define IDLE_MS (15 * 60 * 1000)

static void exchange_clear(struct exchange *exchange)
{
    ask_cancel(&exchange->lease);
    message_clear(&exchange->request);
    message_clear(&exchange->response);
    buffer_clear(&exchange->request_body);
    buffer_clear(&exchange->response_body);
    free(exchange->path);
    if (exchange->is_inflating)
        inflateEnd(&exchange->inflater);
    *exchange = (struct exchange){ .is_repeat = true };
}

void exchange_free(struct exchange *exchange)
{
    if (exchange)
        exchange_clear(exchange);
    free(exchange);
}

bool exchange_start(struct flow *flow)
{
    flow->exchange = calloc(1, sizeof(*flow->exchange));
    if (!flow->exchange)
        return flow_abort(flow);
    flow_set_timer(flow, IDLE_MS);
    flow->stage = STAGE_HTTP;
    return true;
}

bool exchange_answer(struct flow *flow, enum http_status status, const char *retry_after, const char *reason)
{
    struct exchange *exchange = flow->exchange;
    if (exchange->response_phase != RESPONSE_HEAD)
        return flow_abort(flow);
    ask_cancel(&exchange->lease);

    CLEANUP(buffer_clear) struct buffer body = { 0 };
    struct buffer *out = &flow->guest.out;
    bool is_head = flow->query.kind == QUERY_REQUEST && exchange->request.parser.method == HTTP_HEAD;
    if (buffer_printf(&body, "Berth: %s port %u: %s\n", flow_host(flow).text, flow->query.port, reason) < 0 ||
        buffer_printf(out,
                      "HTTP/1.1 %u %s\r\nServer: berth-gateway\r\nContent-Type: text/plain; charset=utf-8\r\n"
                      "X-Content-Type-Options: nosniff\r\nContent-Length: %zu\r\nConnection: close\r\n",
                      status, http_status_str(status), body.size) < 0 ||
        (retry_after && buffer_printf(out, "Retry-After: %s\r\n", retry_after) < 0) ||
        buffer_printf(out, "\r\n%s", is_head ? "" : (char *)body.data) < 0)
        return flow_abort(flow);
    /* A server that has part of the request must not take it for the whole. */
    upstream_close(flow, exchange->request_phase >= REQUEST_BODY);
    return flow_linger(flow);
}

static bool exchange_finish(struct flow *flow)
{
    struct exchange *exchange = flow->exchange;
    if (!exchange->request.keeps_alive || !exchange->response.keeps_alive || exchange->request_phase != REQUEST_SENT)
        return flow_linger(flow);
    flow->query.kind = QUERY_CONNECTION;
    exchange_clear(exchange);
    flow_set_timer(flow, IDLE_MS);
    return true;
}

bool exchange_step(struct flow *flow)
{
    struct exchange *exchange = flow->exchange;
    struct peer *server = &flow->upstream.peer;
    bool moved = peer_fill(&flow->guest);
    if (flow->upstream.state == UPSTREAM_READY)
        moved |= peer_fill(server);
    if (flow->guest.has_failed)
        return flow_abort(flow);

    while (flow->stage == STAGE_HTTP && request_step(flow))
        moved = true;
    while (flow->stage == STAGE_HTTP && exchange->request_phase >= REQUEST_BODY && response_step(flow))
        moved = true;
    if (flow->stage != STAGE_HTTP)
        return true;

    moved |= peer_flush(server);
    moved |= peer_flush(&flow->guest);
    return exchange->response_phase == RESPONSE_DONE ? exchange_finish(flow) : moved;
}

/* A response's way back, with any secret in it masked. */
#include "services/gateway/proxy/exchange.h"

#include "lib/cleanup.h"

/* Deflate grows at most a thousandfold, so this bounds what one step holds. */
#define INFLATE_STEP_BYTES 1024
#define INFLATE_ROOM_BYTES 16384
#define GZIP_OR_ZLIB (32 + MAX_WBITS)

static bool response_fail(struct flow *flow, struct error *err)
{
    error_prefix(err, "the server's response is refused");
    return exchange_answer(flow, HTTP_STATUS_BAD_GATEWAY, NULL, err->message);
}

/* We asked for no compression. A server that compresses all the same is undone, or else not let through. */
static int inflation_start(struct exchange *exchange, struct error *err)
{
    struct message *response = &exchange->response;
    const struct field *coding = message_field(response, "Content-Encoding");
    if (!coding || response->is_whole)
        return 0;
    bool is_single = message_count(response, coding->name) == 1;
    if (is_single && strcasecmp(coding->value, "identity") == 0)
        return 0;
    if (!is_single || (strcasecmp(coding->value, "gzip") != 0 && strcasecmp(coding->value, "x-gzip") != 0 &&
                       strcasecmp(coding->value, "deflate") != 0))
        return error_refuse(err, ERROR_INVALID, "it is compressed in a way that cannot be checked for secrets");
    if (inflateInit2(&exchange->inflater, GZIP_OR_ZLIB) != Z_OK)
        return error_no_memory(err);
    exchange->is_inflating = true;

    message_remove(response, "Content-Encoding");
    message_remove(response, "Content-Length");
    bool has_chunks = response->parser.http_minor > 0 && exchange->request.parser.http_minor > 0;
    response->framing = has_chunks ? FRAMING_CHUNKS : FRAMING_UNTIL_CLOSE;
    response->keeps_alive &= has_chunks;
    int r = has_chunks ? message_set(response, "Transfer-Encoding", "chunked")
                       : message_set(response, "Connection", "close");
    return r < 0 ? error_no_memory(err) : 0;
}

static int inflation_run(struct exchange *exchange, struct buffer *compressed)
{
    z_stream *inflater = &exchange->inflater;
    inflater->next_in = compressed->data;
    inflater->avail_in = (uInt)compressed->size;
    for (bool was_filled = false; inflater->avail_in > 0 || was_filled;) {
        /* A gzip file may be several in a row. */
        if (exchange->has_inflated_all && inflateReset(inflater) != Z_OK)
            return -EBADMSG;
        inflater->next_out = buffer_reserve(&exchange->response_body, INFLATE_ROOM_BYTES);
        inflater->avail_out = INFLATE_ROOM_BYTES;
        int status = inflate(inflater, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return -EBADMSG;
        buffer_commit(&exchange->response_body, INFLATE_ROOM_BYTES - inflater->avail_out);
        exchange->has_inflated_all = status == Z_STREAM_END;
        was_filled = inflater->avail_out == 0 && !exchange->has_inflated_all;
    }
    return exchange->response.is_whole && !exchange->has_inflated_all ? -EBADMSG : 0;
}

static bool head_send(struct flow *flow)
{
    struct buffer *out = &flow->guest.out;
    size_t start = out->size;
    if (message_write_head(&flow->exchange->response, out) < 0)
        return false;
    if (flow->exchange->is_masked)
        mask_apply(&flow->proxy->secrets, out->data + start, out->size - start);
    return true;
}

static bool head_step(struct flow *flow)
{
    struct exchange *exchange = flow->exchange;
    struct peer *server = &flow->upstream.peer;
    struct error err = { 0 };
    enum expectation expected =
        exchange->request.parser.method == HTTP_HEAD ? EXPECT_BODILESS_RESPONSE : EXPECT_RESPONSE;
    int r = message_read_head(&exchange->response, expected, &server->in, &err);
    if (r == 0 && !server->has_ended)
        return false;
    /* It closed a kept connection just as the request came. Clients know to try again when they see that. */
    if (r == 0 && exchange->is_repeat && server->in.size == 0)
        return flow_linger(flow);
    if (r == 0)
        r = error_set(&err, -ECONNRESET, "the connection ended before its head did");

    unsigned status = exchange->response.parser.status_code;
    bool is_upgrade = status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    if (r > 0 && is_upgrade && !exchange->wants_websocket)
        r = error_refuse(&err, ERROR_INVALID, "it is an upgrade that was not asked for");
    if (r > 0 && exchange->is_masked)
        r = inflation_start(exchange, &err);
    if (r < 0)
        return response_fail(flow, &err);

    if (!head_send(flow))
        return flow_abort(flow);
    if (is_upgrade)
        flow->stage = STAGE_RELAY;
    else if (status >= HTTP_STATUS_OK)
        exchange->response_phase = RESPONSE_BODY;
    return true;
}

static int body_read(struct flow *flow)
{
    struct exchange *exchange = flow->exchange;
    struct peer *server = &flow->upstream.peer;
    struct error err = { 0 };
    /* A reset must not pass for the end of a body that has no length. */
    if (server->has_failed && server->in.size == 0 && !exchange->response.is_whole)
        return -ECONNRESET;
    if (!exchange->is_inflating)
        return message_read_body(&exchange->response, &server->in, SIZE_MAX, server->has_ended,
                                 &exchange->response_body, &err);
    CLEANUP(buffer_clear) struct buffer compressed = { 0 };
    int r =
        message_read_body(&exchange->response, &server->in, INFLATE_STEP_BYTES, server->has_ended, &compressed, &err);
    return r < 0 ? r : inflation_run(exchange, &compressed);
}

static bool body_step(struct flow *flow)
{
    struct exchange *exchange = flow->exchange;
    struct buffer *body = &exchange->response_body;
    bool had_input = flow->upstream.peer.in.size > 0;
    /* The guest gets all that came before a failure, and then the failure. */
    if (body_read(flow) < 0)
        return (had_input || flow->guest.out.size == 0) && flow_abort(flow);

    bool is_whole = exchange->response.is_whole;
    size_t size = body->size;
    if (exchange->is_masked) {
        mask_apply(&flow->proxy->secrets, body->data, body->size);
        size -= is_whole ? 0 : mask_undecided(&flow->proxy->secrets, body->data, body->size);
    }
    if (message_write_body(&exchange->response, (struct span){ body->data, size }, is_whole, &flow->guest.out) < 0)
        return flow_abort(flow);
    flow->proxy->counters.bytes_forwarded += size;
    buffer_consume(body, size);
    if (is_whole)
        exchange->response_phase = RESPONSE_DONE;
    return had_input;
}

bool response_step(struct flow *flow)
{
    if (flow->exchange->response_phase == RESPONSE_DONE || !peer_has_room(&flow->guest))
        return false;
    return flow->exchange->response_phase == RESPONSE_HEAD ? head_step(flow) : body_step(flow);
}

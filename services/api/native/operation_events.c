/* The events of one operation, or of all a sandbox's operations. */
#include "lib/cleanup.h"
#include "services/api/core/operation.h"
#include "services/api/http/sse.h"
#include "services/api/native/feed.h"
#include "services/api/native/handlers.h"
#include "services/api/native/page.h"
#include "services/api/native/record_json.h"

#define STREAM_BATCH_EVENTS 100

struct event_query {
    struct sandbox_ref sandbox;
    struct operation_id operation; /* Empty for all. */
    uint64_t after;
};

static int fetch_events(struct event_query *query, uint32_t limit, uint32_t wait_ms, Bus__Events **out,
                        struct error *err)
{
    Bus__EventsRequest request = BUS__EVENTS_REQUEST__INIT;
    request.tenant = query->sandbox.tenant.text;
    request.sandbox_id = query->sandbox.id.text;
    request.operation_id = query->operation.text;
    request.after = query->after;
    request.limit = limit;
    request.wait_ms = wait_ms;
    return operation_events(&query->sandbox, &request, out, err);
}

struct event_stream {
    struct event_query query;
    int client_fd;
};

static int stream_events(void *context, struct buffer *out)
{
    struct event_stream *stream = context;
    if (wakeup_client_has_left(stream->client_fd))
        return -ECONNRESET;

    struct error err = { 0 };
    CLEANUP(message_freep) Bus__Events *batch = NULL;
    if (fetch_events(&stream->query, STREAM_BATCH_EVENTS, SSE_SILENCE_MS, &batch, &err) < 0)
        return feed_emit_failure(&err, feed_emit_sse, out);
    for (size_t i = 0; i < batch->n_events; i++) {
        const Bus__Event *event = batch->events[i];
        if (sse_append(out, (int64_t)event->sequence, operation_event_type(event), operation_event_to_json(event)) < 0)
            return -ENOMEM;
        stream->query.after = event->sequence;
    }
    if (batch->finished)
        return 0;
    return batch->n_events > 0 ? 1 : sse_keep_alive(out);
}

static int reply_stream(struct request *request, const struct event_query *query, struct error *err)
{
    int64_t last_event_id;
    int r = request_last_event_id(request, &last_event_id, err);
    if (r < 0)
        return r;
    struct event_stream *stream = arena_alloc(&request->arena, 1, sizeof(*stream));
    if (!stream)
        return error_no_memory(err);
    *stream = (struct event_stream){ *query, http_client_fd(request->http) };
    stream->query.after = last_event_id == SSE_NO_ID ? 0 : (uint64_t)last_event_id;
    return sse_reply(request->http, 200, stream_events, stream, err);
}

static int reply_page(struct request *request, struct event_query *query, struct error *err)
{
    struct page page;
    int r = page_parse(request, "operation events", &page, err);
    if (r < 0)
        return r;
    query->after = page.after.number;
    CLEANUP(message_freep) Bus__Events *batch = NULL;
    r = fetch_events(query, page.limit + 1, 0, &batch, err);
    if (r < 0)
        return r;

    CLEANUP(json_decrefp) json_t *data = json_array();
    struct page_position last = { 0 };
    for (size_t i = 0; i < batch->n_events && i < page.limit; i++) {
        if (json_array_append_new(data, operation_event_to_json(batch->events[i])) < 0)
            return error_no_memory(err);
        last.number = batch->events[i]->sequence;
    }
    return page_reply(request, &page, TAKE(data), batch->n_events > page.limit ? &last : NULL, err);
}

int handle_operation_events(struct request *request, struct error *err)
{
    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    int r = request_operation(request, &operation, err);
    if (r < 0)
        return r;

    struct event_query query = { 0 };
    r = operation_locate(request->core, operation, &query.sandbox, err);
    if (r < 0)
        return r;
    if (operation_id_parse(operation->id, &query.operation) < 0)
        return error_set(err, -EBADMSG, "the operation's record is damaged");
    return sse_is_wanted(request->http) ? reply_stream(request, &query, err) : reply_page(request, &query, err);
}

int handle_lifecycle_events(struct request *request, struct error *err)
{
    struct event_query query = { 0 };
    int r = request_sandbox(request, &query.sandbox, err);
    return r < 0 ? r : reply_stream(request, &query, err);
}

/* What a sandbox uses, once or each second. Neither route wakes it. */
#include "services/api/core/worker.h"
#include "services/api/http/sse.h"
#include "services/api/json/value.h"
#include "services/api/native/feed.h"
#include "services/api/native/handlers.h"

#define METRICS_PERIOD_MS 1000

static int read_stats(struct sandbox_ref *sandbox, json_t **out, struct error *err)
{
    CLEANUP(message_freep) Bus__Stats *stats = NULL;
    int r = worker_call(sandbox, "stats", NULL, &bus__stats__descriptor, &stats, deadline_in(CORE_CALL_MS), err);
    if (r < 0)
        return r;
    const struct member members[] = {
        { "sandbox_id", value_text(sandbox->id.text) },
        { "cpu_max", value_text(stats->cpu_max) },
        { "memory_max", value_u64(stats->memory_max) },
        { "memory_current", value_u64(stats->memory_current) },
        { "pids_max", value_u64(stats->pids_max) },
        { "pids_current", value_u64(stats->pids_current) },
        { "cpu_usage_usec", value_u64(stats->cpu_usage_usec) },
        { "network_tx_bytes", value_u64(stats->network_tx_bytes) },
        { "network_rx_bytes", value_u64(stats->network_rx_bytes) },
        { "net_gateway_reachable", json_boolean(stats->gateway_reachable) },
        { "tcp_active_connections", value_u64(stats->tcp_active) },
        { "tcp_total_connections", value_u64(stats->tcp_total) },
        { "tcp_denied_connections", value_u64(stats->tcp_denied) },
        /* No UDP leaves a sandbox. */
        { "udp_active_mappings", value_u64(0) },
        { "bytes_forwarded", value_u64(stats->bytes_forwarded) },
    };
    *out = value_object(members, ARRAY_SIZE(members));
    return *out ? 0 : error_no_memory(err);
}

int handle_stats(struct request *request, struct error *err)
{
    struct sandbox_ref sandbox;
    int r = request_sandbox(request, &sandbox, err);
    if (r < 0)
        return r;
    json_t *stats = NULL;
    r = read_stats(&sandbox, &stats, err);
    return r < 0 ? r : request_reply(request, 200, stats, err);
}

struct metrics_stream {
    struct sandbox_ref sandbox;
    int client_fd;
    json_t *next; /* Read, and not yet sent. */
    struct deadline due;
};

static void clear_metrics_stream(void *context)
{
    struct metrics_stream *stream = context;
    json_decref(stream->next);
}

static int stream_metrics(void *context, struct buffer *out)
{
    struct metrics_stream *stream = context;
    int r = wakeup_wait(WAKEUP_NEVER, stream->client_fd, stream->due);
    if (r != -ETIMEDOUT)
        return -ECONNRESET;
    stream->due = deadline_in(METRICS_PERIOD_MS);

    struct error err = { 0 };
    if (!stream->next && read_stats(&stream->sandbox, &stream->next, &err) < 0)
        return feed_emit_failure(&err, feed_emit_sse, out);
    return sse_append(out, SSE_NO_ID, "metrics", TAKE(stream->next)) < 0 ? -ENOMEM : 1;
}

int handle_metrics_stream(struct request *request, struct error *err)
{
    struct metrics_stream *stream = arena_alloc(&request->arena, 1, sizeof(*stream));
    if (!stream)
        return error_no_memory(err);
    http_defer(request->http, clear_metrics_stream, stream);
    stream->client_fd = http_client_fd(request->http);
    int r = request_sandbox(request, &stream->sandbox, err);
    if (r < 0)
        return r;
    r = read_stats(&stream->sandbox, &stream->next, err);
    return r < 0 ? r : sse_reply(request->http, 200, stream_metrics, stream, err);
}

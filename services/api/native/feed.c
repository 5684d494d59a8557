#include "services/api/native/feed.h"

#include "lib/text.h"
#include "services/api/http/sse.h"
#include "services/api/json/value.h"
#include "services/api/native/failure.h"
#include "services/api/native/process_json.h"

#define OFFSET_MAX ((UINT64_C(1) << OUTPUT_OFFSET_BITS) - 1)

struct feed {
    struct guest_ref guest;
    struct session_id process;
    struct output_reader *reader;
    uint32_t asked_epoch;
    bool is_snapshot;
    uint64_t snapshot_end;
    bool has_gap;
    struct output_batch first; /* Read by feed_open(). Its `output` is NULL once it has been emitted. */
};

struct emitter {
    feed_emit_fn *emit;
    void *context;
};

/* Takes the reference to `fields`, and sends them after the type. */
static int emit_event(struct emitter to, int64_t id, const char *type, json_t *fields)
{
    json_t *event = json_pack("{ss}", "type", type);
    if (json_object_update_new(event, fields) < 0)
        json_decref(TAKE(event));
    return to.emit(to.context, id, type, event);
}

int feed_emit_sse(void *out, int64_t id, const char *type, json_t *event)
{
    return sse_append(out, id, type, event);
}

int feed_emit_attached(const struct guest_ref *guest, const char *session_id, feed_emit_fn *emit, void *context)
{
    return emit_event((struct emitter){ emit, context }, SSE_NO_ID, "attached",
                      json_pack("{ss so ss}", "session_id", session_id, "route_generation",
                                value_u64(guest->sandbox.generation), "current_node_id", guest->sandbox.host));
}

int feed_emit_closed(const char *reason, feed_emit_fn *emit, void *context)
{
    return emit_event((struct emitter){ emit, context }, SSE_NO_ID, "closed", json_pack("{ss}", "reason", reason));
}

int feed_emit_failure(const struct error *err, feed_emit_fn *emit, void *context)
{
    if (failure_has_reason(err, "session_ended"))
        return feed_emit_closed("revoked", emit, context);
    return emit_event((struct emitter){ emit, context }, SSE_NO_ID, "error", failure_to_data_json(err));
}

/* An event's ID is the place just after it. */
static int64_t event_id_of(uint32_t epoch, uint64_t offset)
{
    return (int64_t)((uint64_t)epoch << OUTPUT_OFFSET_BITS | offset);
}

static struct output_position position_after(int64_t event_id)
{
    if (event_id <= 0)
        return (struct output_position){ 0 };
    uint32_t epoch = (uint32_t)((uint64_t)event_id >> OUTPUT_OFFSET_BITS);
    /* No ID of ours has epoch 0. Such a reader is sent past the end, so that it is told and not misplaced. */
    return (struct output_position){ epoch, epoch ? (uint64_t)event_id & OFFSET_MAX : OFFSET_MAX };
}

static int emit_resync(struct feed *feed, const Guest__Output *output, struct emitter to)
{
    /* An ID from before a rollback names output that no longer exists; any other is out of the window. */
    bool is_from_before = output->gap == GUEST__OUTPUT__GAP__OTHER_EPOCH && feed->asked_epoch < output->epoch;
    feed->has_gap = true;
    return emit_event(
        to, event_id_of(output->epoch, output->offset), "resync_required",
        json_pack("{ss}", "reason", is_from_before ? "cursor_replay_unavailable" : "cursor_out_of_window"));
}

static int emit_chunks(const struct output_batch *batch, struct emitter to)
{
    const Guest__Output *output = batch->output;
    struct reader data = reader_of(batch->data.data, batch->data.size);
    uint64_t offset = output->offset;
    struct span bytes;
    for (size_t i = 0; i < output->n_chunks && reader_span(&data, output->chunks[i]->size_bytes, &bytes); i++) {
        offset += bytes.size;
        int r = emit_event(to, event_id_of(output->epoch, offset), output->chunks[i]->is_stderr ? "stderr" : "stdout",
                           json_pack("{so so}", "seq", value_u64(output->chunks[i]->seq), "data_base64",
                                     value_base64(bytes.data, bytes.size)));
        if (r < 0)
            return r;
    }
    return 0;
}

static int emit_exit(struct feed *feed, const Guest__Exit *exit, struct emitter to)
{
    session_tell_closed(&feed->guest.sandbox, feed->process);
    json_t *fields =
        json_pack("{ss so*}", "process_id", feed->process.text, "output_truncated", feed->has_gap ? json_true() : NULL);
    if (json_object_update_new(fields, exit_to_json(exit, "status")) < 0)
        json_decref(TAKE(fields));
    return emit_event(to, SSE_NO_ID, "process_exited", fields);
}

static int emit_batch(struct feed *feed, const struct output_batch *batch, struct emitter to)
{
    int r = batch->output->gap ? emit_resync(feed, batch->output, to) : 0;
    if (r == 0)
        r = emit_chunks(batch, to);
    if (r == 0 && batch->output->ended)
        r = emit_exit(feed, batch->output->exit, to);
    if (r < 0)
        return r;
    bool is_caught_up = batch->data.size == 0 || batch->output->offset + batch->data.size >= feed->snapshot_end;
    if (batch->output->ended || (feed->is_snapshot && is_caught_up))
        return feed_emit_closed("backend_closed", to.emit, to.context);
    return 1;
}

static int emit_first(struct feed *feed, struct emitter to)
{
    const struct output_batch batch = { TAKE(feed->first.output), feed->first.data };
    int r = feed_emit_attached(&feed->guest, feed->process.text, to.emit, to.context);
    if (r < 0)
        return r;
    r = emit_event(to, SSE_NO_ID, "process_started",
                   json_pack("{ss so}", "process_id", feed->process.text, "pid", value_u64(batch.output->pid)));
    return r < 0 ? r : emit_batch(feed, &batch, to);
}

int feed_open(const struct guest_ref *guest, const struct feed_options *options, struct feed **out, struct error *err)
{
    const Bus__Session *session = options->session;
    const struct output_options reading = {
        .stream = options->process_id,
        .from = position_after(options->last_event_id),
        .spawn = session && session->state == BUS__SESSION__STATE__PENDING ? session->command : NULL,
        .reader_id = options->reader_id,
        .is_snapshot = options->is_snapshot,
    };
    CLEANUP(feed_freep) struct feed *feed = malloc(sizeof(*feed));
    if (!feed)
        return error_no_memory(err);
    *feed = (struct feed){ .guest = *guest, .asked_epoch = reading.from.epoch, .is_snapshot = options->is_snapshot };
    (void)text_copy(feed->process.text, sizeof(feed->process.text), options->process_id);

    int r = output_reader_new(guest, &reading, &feed->reader, err);
    if (r < 0)
        return r;
    r = output_reader_wait(feed->reader, DEADLINE_NEVER, &feed->first, err);
    if (r < 0)
        return process_explain(err, r, options->process_id);
    feed->snapshot_end = feed->first.output->end;
    r = session ? session_ask(&feed->guest.sandbox, "session_attach", feed->process, NULL, err) : 0;
    if (r < 0)
        return r;
    *out = TAKE(feed);
    return 0;
}

void feed_freep(struct feed **feed)
{
    if (*feed)
        output_reader_freep(&(*feed)->reader);
    free(TAKE(*feed));
}

/* Emits what a step or a wait that gave `code` has brought. */
static int emit_result(struct feed *feed, int code, const struct output_batch *batch, struct error *err,
                       struct emitter to)
{
    if (code == -EINPROGRESS || code == -ECONNRESET)
        return code;
    if (code == 0)
        return emit_batch(feed, batch, to);
    (void)process_explain(err, code, feed->process.text);
    return feed_emit_failure(err, to.emit, to.context);
}

int feed_step(struct feed *feed, feed_emit_fn *emit, void *context)
{
    const struct emitter to = { emit, context };
    if (feed->first.output)
        return emit_first(feed, to);
    struct output_batch batch;
    struct error err = { 0 };
    return emit_result(feed, output_reader_step(feed->reader, &batch, &err), &batch, &err, to);
}

struct wakeup feed_wakeup(const struct feed *feed)
{
    return output_reader_wakeup(feed->reader);
}

int feed_wait(struct feed *feed, struct deadline until, feed_emit_fn *emit, void *context)
{
    const struct emitter to = { emit, context };
    if (feed->first.output)
        return emit_first(feed, to);
    struct output_batch batch;
    struct error err = { 0 };
    return emit_result(feed, output_reader_wait(feed->reader, until, &batch, &err), &batch, &err, to);
}

#include "services/api/native/sessions/watch.h"

#include "services/api/core/stream.h"
#include "services/api/http/sse.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"

/* Ids go on from the client's, and must stay below 2^53. */
#define RESUMED_ID_MAX (INT64_C(1) << 52)

struct watch_feed {
    struct stream stream;
    bool has_greeted, is_resumed;
    int64_t last_id;
    uint64_t last_seq;
    /* Those of the step under way. */
    feed_emit_fn *emit;
    void *context;
};

static const char *const kind_words[] = {
    [GUEST__FILE_EVENT__KIND__UNKNOWN] = "unknown",   [GUEST__FILE_EVENT__KIND__CREATED] = "created",
    [GUEST__FILE_EVENT__KIND__MODIFIED] = "modified", [GUEST__FILE_EVENT__KIND__REMOVED] = "removed",
    [GUEST__FILE_EVENT__KIND__RENAMED] = "renamed",   [GUEST__FILE_EVENT__KIND__CHMOD] = "chmod",
};

int watch_feed_open(const struct attachment *attachment, int64_t last_event_id, struct watch_feed **out,
                    struct error *err)
{
    if (last_event_id > RESUMED_ID_MAX)
        return field_refuse(err, "Last-Event-ID", "is not the id of a watch's event");

    CLEANUP(watch_feed_freep) struct watch_feed *feed = calloc(1, sizeof(*feed));
    if (!feed)
        return error_no_memory(err);
    feed->is_resumed = last_event_id != SSE_NO_ID;
    feed->last_id = feed->is_resumed ? last_event_id : 0;
    int r =
        stream_watch(&feed->stream, &attachment->guest, attachment->session->path, attachment->session->recursive, err);
    if (r < 0)
        return r;
    *out = TAKE(feed);
    return 0;
}

void watch_feed_freep(struct watch_feed **feed)
{
    if (*feed)
        stream_clear(&(*feed)->stream);
    free(TAKE(*feed));
}

/* In a watch, every event after `attached` has an id. */
static int emit_numbered(void *context, int64_t id, const char *type, json_t *event)
{
    struct watch_feed *feed = context;
    (void)id;
    return feed->emit(feed->context, ++feed->last_id, type, event);
}

static int emit_resync(struct watch_feed *feed, const char *reason)
{
    const char *type = "resync_required";
    return emit_numbered(feed, SSE_NO_ID, type, json_pack("{ss ss}", "type", type, "reason", reason));
}

static int emit_change(struct watch_feed *feed, const Guest__FileEvent *change)
{
    const char *type = "file_event";
    return emit_numbered(feed, SSE_NO_ID, type,
                         json_pack("{ss so so ss}", "type", type, "seq", value_u64(++feed->last_seq), "path",
                                   value_bytes(change->path.data, change->path.len), "kind", kind_words[change->kind]));
}

static int greet(struct watch_feed *feed)
{
    feed->has_greeted = true;
    int r = feed_emit_attached(&feed->stream.guest, feed->stream.guest.session.text, feed->emit, feed->context);
    if (r >= 0 && feed->is_resumed)
        r = emit_resync(feed, "cursor_replay_unavailable");
    return r < 0 ? r : 1;
}

int watch_feed_step(struct watch_feed *feed, feed_emit_fn *emit, void *context)
{
    feed->emit = emit;
    feed->context = context;
    if (!feed->has_greeted)
        return greet(feed);

    struct error err = { 0 };
    struct output_batch batch;
    int r = output_reader_step(feed->stream.reader, &batch, &err);
    if (r == -EINPROGRESS)
        return r;
    if (r < 0)
        return feed_emit_failure(&err, emit_numbered, feed);

    if (batch.output->gap != GUEST__OUTPUT__GAP__NONE)
        r = emit_resync(feed, "cursor_out_of_window");
    for (size_t i = 0; r == 0 && i < batch.output->n_events; i++)
        r = emit_change(feed, batch.output->events[i]);
    if (r < 0)
        return r;
    return batch.output->ended ? feed_emit_closed("backend_closed", emit_numbered, feed) : 1;
}

struct wakeup watch_feed_wakeup(const struct watch_feed *feed)
{
    return output_reader_wakeup(feed->stream.reader);
}

static int next_events(void *context, struct buffer *out)
{
    struct watch_feed *feed = context;
    struct deadline until = deadline_in(SSE_SILENCE_MS);
    for (;;) {
        int r = watch_feed_step(feed, feed_emit_sse, out);
        if (r == -EINPROGRESS) {
            r = wakeup_wait(watch_feed_wakeup(feed), feed->stream.guest.client_fd, until);
            if (r < 0)
                return r == -ETIMEDOUT ? sse_keep_alive(out) : r;
        } else if (r <= 0 || out->size > 0) {
            return r;
        }
    }
}

static void free_feed(void *context)
{
    struct watch_feed *feed = context;
    watch_feed_freep(&feed);
}

int watch_reply_events(struct request *request, const struct attachment *attachment, int64_t last_event_id,
                       struct error *err)
{
    struct watch_feed *feed = NULL;
    int r = watch_feed_open(attachment, last_event_id, &feed, err);
    if (r < 0)
        return r;
    http_defer(request->http, free_feed, feed);
    return sse_reply(request->http, 200, next_events, feed, err);
}

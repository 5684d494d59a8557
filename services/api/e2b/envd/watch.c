/* Watches of a directory: as a stream, or polled. */
#include "lib/text.h"
#include "services/api/core/stream.h"
#include "services/api/e2b/envd/connect.h"
#include "services/api/e2b/envd/entry.h"
#include "services/api/e2b/envd/envd.h"
#include "services/api/e2b/envd/watcher.h"
#include "services/api/e2b/failure.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

/* A poll leaves what follows these to the next. */
#define POLL_READS_MAX 64

/* More than the daemon gives in one read. Each may be given an entry. */
#define BATCH_EVENTS_MAX 1024

struct watch {
    struct e2b_request *request;
    struct envd_watcher watcher;
    struct stream stream;
    bool has_started;
};

static void path_of(ProtobufCBinaryData bytes, char out[PATH_MAX])
{
    (void)text_format(out, PATH_MAX, "%.*s", (int)MIN(bytes.len, PATH_MAX), bytes.len ? (const char *)bytes.data : "");
}

static int watch_open(struct watch *watch, struct error *err)
{
    struct e2b_request *request = watch->request;
    struct file_name name;
    bool is_recursive = false;
    if (envd_name_parse(request, "path", &name, err) < 0 ||
        field_flag(request->body, "recursive", &is_recursive, err) < 0 ||
        field_flag(request->body, "includeEntry", &watch->watcher.includes_entries, err) < 0)
        return -EINVAL;
    CLEANUP(message_freep) Guest__File *root = NULL;
    int r = envd_entry_read(request, name, &root, err);
    if (r < 0)
        return r;
    if (envd_entry_type(root) != GUEST__FILE__TYPE__DIRECTORY)
        return error_refuse(err, ERROR_INVALID, "%s is not a directory", name.path);

    char path[PATH_MAX];
    path_of(root->path, path);
    watch->watcher.root_bytes = strlen(path);
    return stream_watch(&watch->stream, &request->guest, path, is_recursive, err);
}

/* NULL if it has gone since. */
static json_t *entry_now(const struct watch *watch, const char *path)
{
    CLEANUP(message_freep) Guest__File *file = NULL;
    struct error ignored = { 0 };
    const struct file_name name = { .path = path, .user = "", .wants_details = true };
    return envd_entry_read(watch->request, name, &file, &ignored) < 0 ? NULL : envd_entry_to_json(file);
}

static json_t *event_to_json(const struct watch *watch, const Guest__FileEvent *event)
{
    static const struct {
        const char *type;
        bool has_entry;
    } kinds[] = {
        [GUEST__FILE_EVENT__KIND__UNKNOWN] = { "EVENT_TYPE_UNSPECIFIED" },
        [GUEST__FILE_EVENT__KIND__CREATED] = { "EVENT_TYPE_CREATE", true },
        [GUEST__FILE_EVENT__KIND__MODIFIED] = { "EVENT_TYPE_WRITE", true },
        [GUEST__FILE_EVENT__KIND__REMOVED] = { "EVENT_TYPE_REMOVE" },
        [GUEST__FILE_EVENT__KIND__RENAMED] = { "EVENT_TYPE_RENAME" },
        [GUEST__FILE_EVENT__KIND__CHMOD] = { "EVENT_TYPE_CHMOD", true },
    };
    char path[PATH_MAX];
    path_of(event->path, path);
    const char *name = path + MIN(strlen(path), watch->watcher.root_bytes);
    name += *name == '/';
    return json_pack("{so ss so*}", "name", value_text(*name ? name : "."), "type", kinds[event->kind].type, "entry",
                     watch->watcher.includes_entries && kinds[event->kind].has_entry ? entry_now(watch, path) : NULL);
}

static int read_batch(struct watch *watch, struct deadline until, struct output_batch *out, struct error *err)
{
    int r = output_reader_wait(watch->stream.reader, until, out, err);
    return r == 0 && out->output->n_events > BATCH_EVENTS_MAX ? guest_misbehaved(err, "too many events at once") : r;
}

static int next_frames(void *context, struct buffer *out)
{
    struct watch *watch = context;
    if (!watch->has_started) {
        watch->has_started = true;
        return connect_append(out, json_pack("{s{}}", "start")) < 0 ? -ENOMEM : 1;
    }

    struct output_batch batch;
    struct error err = { 0 };
    int r = read_batch(watch, connect_keepalive_due(watch->request->http), &batch, &err);
    if (r == -EINPROGRESS)
        return connect_append(out, json_pack("{s{}}", "keepalive")) < 0 ? -ENOMEM : 1;
    if (r == 0 && batch.output->gap)
        r = e2b_failure_set_code(&err, error_set(&err, -EIO, "changes came too fast, and some were lost"), "data_loss");
    if (e2b_failure_explain(&err, r) < 0)
        return connect_append_end(out, &err);

    for (size_t i = 0; i < batch.output->n_events; i++)
        if (connect_append(out, json_pack("{so}", "filesystem", event_to_json(watch, batch.output->events[i]))) < 0)
            return -ENOMEM;
    return batch.output->ended ? connect_append_end(out, NULL) : 1;
}

static void watch_clear(struct watch *watch)
{
    stream_clear(&watch->stream);
}

static void end_stream(void *watch)
{
    watch_clear(watch);
}

int envd_watch_stream(struct e2b_request *request, struct error *err)
{
    struct watch *watch = arena_alloc(&request->arena, 1, sizeof(*watch));
    if (!watch)
        return error_no_memory(err);
    watch->request = request;
    http_defer(request->http, end_stream, watch);
    int r = watch_open(watch, err);
    return r < 0 ? r : connect_reply_stream(request->http, next_frames, watch, err);
}

int envd_watcher_create(struct e2b_request *request, struct error *err)
{
    CLEANUP(watch_clear) struct watch watch = { .request = request };
    int r = watch_open(&watch, err);
    if (r < 0)
        return r;
    (void)text_copy(watch.watcher.stream.text, sizeof(watch.watcher.stream.text), watch.stream.id);
    stream_abandon(&watch.stream);
    return e2b_reply(request, 200, json_pack("{ss}", "watcherId", envd_watcher_format(&watch.watcher).text), err);
}

static int parse_watcher(const struct e2b_request *request, struct envd_watcher *out, struct error *err)
{
    const char *id = "";
    int r = field_text(request->body, "watcherId", SIZE_MAX, &id, err);
    if (r < 0 || envd_watcher_parse(id, out) == 0)
        return r;
    error_format(err, ERROR_NOT_FOUND, 0, "there is no watcher '%.80s'", id);
    return -ESRCH;
}

static int close_watcher(struct e2b_request *request, const struct envd_watcher *watcher, struct error *err)
{
    Guest__StreamRef stream = GUEST__STREAM_REF__INIT;
    stream.stream = watcher->stream.text;
    Guest__Request call = GUEST__REQUEST__INIT;
    call.call_case = GUEST__REQUEST__CALL_CLOSE;
    call.close = &stream;
    return guest_ask(&request->guest, &call, NO_DATA, deadline_in(GUEST_CALL_MS), NULL, err);
}

/* The guest keeps the place: a read from the start begins at the oldest event, and each later one drops those before.
 */
static int gather(struct watch *watch, json_t *events, struct error *err)
{
    for (size_t reads = 0, text_bytes = 0;; reads++) {
        struct output_batch batch;
        int r = read_batch(watch, DEADLINE_NEVER, &batch, err);
        if (r < 0 || reads == POLL_READS_MAX || text_bytes > FILE_LIST_MAX_BYTES ||
            json_array_size(events) > FILE_LIST_MAX_ENTRIES)
            return r;
        for (size_t i = 0; i < batch.output->n_events; i++) {
            json_t *event = event_to_json(watch, batch.output->events[i]);
            if (json_array_append_new(events, event) < 0)
                return error_no_memory(err);
            text_bytes += json_dumpb(event, NULL, 0, JSON_COMPACT);
        }
        /* The directory is gone, and no read can follow to drop these. */
        if (batch.output->ended)
            return close_watcher(watch->request, &watch->watcher, err);
        if (batch.output->n_events == 0)
            return 0;
    }
}

int envd_watcher_poll(struct e2b_request *request, struct error *err)
{
    CLEANUP(watch_clear) struct watch watch = { .request = request };
    CLEANUP(json_decrefp) json_t *events = json_array();
    const struct output_options options = { .stream = watch.watcher.stream.text, .is_snapshot = true };
    int r = parse_watcher(request, &watch.watcher, err);
    if (r == 0)
        r = output_reader_new(&request->guest, &options, &watch.stream.reader, err);
    if (r == 0)
        r = gather(&watch, events, err);
    return r < 0 ? r : e2b_reply(request, 200, json_pack("{sO}", "events", events), err);
}

int envd_watcher_remove(struct e2b_request *request, struct error *err)
{
    struct envd_watcher watcher;
    int r = parse_watcher(request, &watcher, err);
    if (r == 0)
        r = close_watcher(request, &watcher, err);
    return r < 0 ? r : connect_reply_empty(request->http, err);
}

#include "guest/watch/watch.h"

#include "guest/core/chore.h"
#include "guest/files/place.h"
#include "guest/stream/output.h"
#include "guest/stream/table.h"
#include "guest/system/identity.h"
#include "guest/watch/notifier.h"
#include "lib/cleanup.h"

#include <string.h>

#define EVENTS_KEPT 16384
#define EVENTS_KEPT_BYTES ((size_t)2 * 1024 * 1024)
#define REPLY_EVENTS_MAX 256
#define REPLY_PATHS_BYTES (CALL_LIST_MAX_BYTES / 2)

struct change {
    STAILQ_ENTRY(change) entry;
    Guest__FileEvent__Kind kind;
    size_t length;
    char path[];
};

struct watch {
    struct stream stream;
    uint32_t epoch;
    struct notifier *notifier; /* NULL once the watch has ended. */
    struct watcher watcher;
    STAILQ_HEAD(, change) changes; /* Those not yet acknowledged. */
    uint64_t start;
    uint64_t end;
    size_t path_bytes;
    struct call_queue reads;
};

/* A watch that is being set up on a helper thread. */
struct opening {
    struct chore chore;
    struct call *call;
    struct place place;
    struct notifier *notifier;
};

static void drop_oldest(struct watch *watch)
{
    struct change *change = STAILQ_FIRST(&watch->changes);
    STAILQ_REMOVE_HEAD(&watch->changes, entry);
    watch->path_bytes -= change->length;
    watch->start++;
    free(change);
}

static void drop_before(struct watch *watch, uint64_t offset)
{
    while (!STAILQ_EMPTY(&watch->changes) && watch->start < offset)
        drop_oldest(watch);
}

static void on_change(void *context, Guest__FileEvent__Kind kind, const char *path)
{
    struct watch *watch = context;
    size_t length = path ? strlen(path) : 0;
    struct change *change = path ? malloc(sizeof(*change) + length + 1) : NULL;
    watch->end++;
    if (!change) {
        drop_before(watch, watch->end);
        watch->start = watch->end;
        return;
    }
    *change = (struct change){ .kind = kind, .length = length };
    memcpy(change->path, path, length + 1);
    STAILQ_INSERT_TAIL(&watch->changes, change, entry);
    watch->path_bytes += length;
    while (watch->end - watch->start > EVENTS_KEPT || watch->path_bytes > EVENTS_KEPT_BYTES)
        drop_oldest(watch);
}

static Guest__Output__Gap gap_of(const struct watch *watch, const Guest__Read *read)
{
    if (read->epoch && read->epoch != watch->epoch)
        return GUEST__OUTPUT__GAP__OTHER_EPOCH;
    bool is_kept = read->offset >= watch->start && read->offset <= watch->end;
    return is_kept ? GUEST__OUTPUT__GAP__NONE : GUEST__OUTPUT__GAP__OUT_OF_WINDOW;
}

static void answer(struct watch *watch, struct call *call)
{
    Guest__FileEvent events[REPLY_EVENTS_MAX];
    Guest__FileEvent *pointers[REPLY_EVENTS_MAX];
    Guest__Output output = GUEST__OUTPUT__INIT;
    output.gap = gap_of(watch, call->request->read);
    if (output.gap == GUEST__OUTPUT__GAP__NONE)
        drop_before(watch, call->request->read->offset);
    output.epoch = watch->epoch;
    output.offset = watch->start;
    output.events = pointers;

    size_t path_bytes = 0;
    struct change *change = STAILQ_FIRST(&watch->changes);
    for (; change && output.n_events < REPLY_EVENTS_MAX && path_bytes < REPLY_PATHS_BYTES;
         change = STAILQ_NEXT(change, entry)) {
        Guest__FileEvent *event = &events[output.n_events];
        guest__file_event__init(event);
        event->kind = change->kind;
        event->path = (ProtobufCBinaryData){ .len = change->length, .data = (uint8_t *)change->path };
        pointers[output.n_events++] = event;
        path_bytes += change->length;
    }
    output.ended = !watch->notifier && !change;
    output_reply(call, &output, NULL, 0);
}

static bool has_news(const struct watch *watch, const Guest__Read *read)
{
    return !watch->notifier || read->offset != watch->end || gap_of(watch, read) != GUEST__OUTPUT__GAP__NONE;
}

static void stop_watching(struct watch *watch)
{
    (void)watcher_take(&watch->watcher);
    notifier_freep(&watch->notifier);
}

static void on_notifier(struct watcher *watcher, uint32_t events)
{
    (void)events;
    struct watch *watch = OWNER_OF(watcher, struct watch, watcher);
    if (!notifier_report(watch->notifier, on_change, watch))
        stop_watching(watch);
    for (struct call *call = TAILQ_FIRST(&watch->reads), *next; call; call = next) {
        next = TAILQ_NEXT(call, entry);
        if (has_news(watch, call->request->read))
            answer(watch, call);
    }
}

static void on_impatient_read(struct call *call)
{
    answer(OWNER_OF(call->queue, struct watch, reads), call);
}

static int read_watch(struct stream *stream, struct call *call, struct error *err)
{
    (void)err;
    struct watch *watch = OWNER_OF(stream, struct watch, stream);
    if (has_news(watch, call->request->read))
        answer(watch, call);
    else
        call_park(call, &watch->reads, on_impatient_read);
    return 0;
}

static void watch_free(struct stream *stream)
{
    struct watch *watch = OWNER_OF(stream, struct watch, stream);
    struct error err = { 0 };
    call_finish_all(&watch->reads, error_set(&err, -EBADF, "the watch was closed"), &err);
    stop_watching(watch);
    drop_before(watch, watch->end);
    free(watch);
}

static const struct stream_kind watch_kind = {
    .name = "watch", .read = read_watch, .free = watch_free, .can_be_closed = true
};

static int watch_add(const char *id, struct notifier **notifier, struct error *err)
{
    const struct stream *known = stream_table_peek(id);
    if (known)
        return stream_expect_kind(known, &watch_kind, err);
    struct watch *watch = malloc(sizeof(*watch));
    if (!watch)
        return error_no_memory(err);
    *watch = (struct watch){
        .stream.kind = &watch_kind,
        .epoch = identity_current()->epoch,
        .watcher = { .fd = notifier_fd(*notifier), .ready = on_notifier },
        .changes = STAILQ_HEAD_INITIALIZER(watch->changes),
        .reads = TAILQ_HEAD_INITIALIZER(watch->reads),
    };
    watch->notifier = TAKE(*notifier);
    int r = stream_table_add(&watch->stream, id, err);
    if (r < 0)
        return r;
    stream_table_expire(&watch->stream, STREAM_ABANDONED_MS);
    r = watcher_set(&watch->watcher, EPOLLIN);
    if (r < 0)
        stream_table_drop(&watch->stream);
    return r < 0 ? error_errno(err, r, "cannot start the watch") : 0;
}

static int open_notifier(struct chore *chore, struct error *err)
{
    struct opening *opening = OWNER_OF(chore, struct opening, chore);
    return notifier_open(opening->place.path, opening->call->request->watch->recursive, &opening->notifier, err);
}

static void on_opened(struct chore *chore)
{
    struct opening *opening = OWNER_OF(chore, struct opening, chore);
    struct call *call = opening->call;
    int r = chore->result;
    if (r >= 0)
        r = watch_add(call->request->watch->stream, &opening->notifier, &chore->error);
    call_finish(call, r, &chore->error);
    notifier_freep(&opening->notifier);
    free(opening);
}

int serve_watch(struct call *call, struct error *err)
{
    CLEANUP(freep) struct opening *opening = calloc(1, sizeof(*opening));
    if (!opening)
        return error_no_memory(err);
    int r = place_find(call->request->watch->path, "", &opening->place, err);
    if (r < 0)
        return r;
    opening->call = call;
    opening->chore.run = open_notifier;
    opening->chore.done = on_opened;
    chore_start(&TAKE(opening)->chore);
    return 0;
}

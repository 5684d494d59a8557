/* One pass over a whole bucket. */
#include "lib/bus_private.h"

#define WAIT_MS 20000
#define TAIL_MS 2000
/* A connected mirror has long since seen these, and one that reconnects starts afresh. */
#define MARKER_LIFE_NS (INT64_C(600) * 1000 * 1000 * 1000)

/* The next entry on the way to the write `end`. NATS_NOT_FOUND if there is none because that one has expired or been
 * removed. Silence alone does not show it: the watcher may be on a replica that lags, or on a server that has died. */
static natsStatus tail_next(struct bus *bus, enum bucket_name bucket, kvWatcher *watcher, uint64_t end, kvEntry **out)
{
    struct deadline patience = deadline_in(WAIT_MS);
    natsStatus status;
    while ((status = kvWatcher_Next(out, watcher, TAIL_MS)) == NATS_TIMEOUT && !deadline_passed(patience))
        if (!bucket_may_hold(bus, bucket, end))
            return NATS_NOT_FOUND;
    return status;
}

/* Goes on for as long as `visit` returns 1. */
static int entries_visit(struct bus *bus, enum bucket_name bucket, bool has_values,
                         int (*visit)(void *context, kvEntry *entry, struct error *err), void *context,
                         struct error *err)
{
    kvWatchOptions options;
    kvWatchOptions_Init(&options);
    options.MetaOnly = !has_values;
    kvWatcher *watcher = NULL;
    natsStatus status = kvStore_WatchAll(&watcher, bus->buckets[bucket], &options);
    int r = 1;
    /* Entries come oldest first. The watcher's own end is a count, which a key that is rewritten meanwhile can miss. */
    uint64_t seen = 0, end = 0;
    while (status == NATS_OK && r > 0 && (end == 0 || seen < end)) {
        kvEntry *entry = NULL;
        status = end ? tail_next(bus, bucket, watcher, end, &entry) : kvWatcher_Next(&entry, watcher, WAIT_MS);
        if (entry) {
            seen = kvEntry_Revision(entry);
            r = visit(context, entry, err);
        } else if (end && status == NATS_NOT_FOUND) {
            status = NATS_OK;
            r = 0;
        } else if (status == NATS_OK) {
            r = has_values ? bucket_last_sequence(bus, bucket, &end, err) : 0;
            r = r < 0 ? r : end > 0;
        }
        kvEntry_Destroy(entry);
    }
    kvWatcher_Destroy(watcher);
    if (status != NATS_OK)
        return error_refuse(err, ERROR_UNAVAILABLE, "cannot read the %s bucket: %s", bucket_name_of(bucket),
                            natsStatus_GetText(status));
    return r < 0 ? r : 0;
}

struct visitor {
    bucket_visit_fn *visit;
    void *context;
};

static int record_visit(void *context, kvEntry *entry, struct error *err)
{
    const struct visitor *visitor = context;
    ProtobufCBinaryData value = { (size_t)kvEntry_ValueLen(entry), (uint8_t *)kvEntry_Value(entry) };
    int r = kvEntry_Operation(entry) == kvOp_Put ? visitor->visit(visitor->context, kvEntry_Key(entry), value, err) : 0;
    return r < 0 ? r : 1;
}

int bucket_each(struct bus *bus, enum bucket_name bucket, bucket_visit_fn *visit, void *context, struct error *err)
{
    return entries_visit(bus, bucket, true, record_visit, &(struct visitor){ visit, context }, err);
}

struct compaction {
    struct bus *bus;
    enum bucket_name bucket;
    enum marker_removal removal;
    int64_t limit_ns;
};

static int marker_visit(void *context, kvEntry *entry, struct error *err)
{
    const struct compaction *compaction = context;
    if (kvEntry_Created(entry) >= compaction->limit_ns)
        return 0;
    if (kvEntry_Operation(entry) == kvOp_Put)
        return 1;
    int r = marker_remove(compaction->bus, compaction->bucket, compaction->removal, entry, err);
    return r < 0 ? r : 1;
}

/* cnats 3.4's kvStore_PurgeDeletes() will not do: it leaks every live entry, waits without a deadline, and also purges
 * a value that was written after it saw the marker. */
int bucket_compact_before(struct bus *bus, enum bucket_name bucket, int64_t limit_ns, struct error *err)
{
    struct compaction compaction = { .bus = bus, .bucket = bucket, .limit_ns = limit_ns };
    int r = marker_removal_choose(bus, bucket, &compaction.removal, err);
    if (r < 0 || compaction.removal == MARKERS_KEPT)
        return r;
    return entries_visit(bus, bucket, false, marker_visit, &compaction, err);
}

int bucket_compact(struct bus *bus, enum bucket_name bucket, struct error *err)
{
    return bus->host ? remote_compact(bus, bucket, err)
                     : bucket_compact_before(bus, bucket, nats_NowInNanoSeconds() - MARKER_LIFE_NS, err);
}

/* One pass over a whole bucket. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#define WAIT_MS 20000
#define TAIL_MS 2000
/* A connected mirror has long since seen these, and one that reconnects starts afresh. */
#define MARKER_LIFE_NS (INT64_C(600) * 1000 * 1000 * 1000)

/* After a purge that lies within a watcher's filter, nats-server 2.9 moves that watcher to the end of the bucket, past
 * all that it has yet to be sent. With a wildcard in the place of "$KV", the purge lies within none. */
static natsStatus marker_purge(struct bus *bus, kvEntry *marker)
{
    char stream[BUS_SUBJECT_SIZE], subject[2 * BUS_SUBJECT_SIZE];
    text_format(stream, sizeof(stream), "KV_%s", kvEntry_Bucket(marker));
    text_format(subject, sizeof(subject), "*.%s.%s", kvEntry_Bucket(marker), kvEntry_Key(marker));
    jsOptions options;
    jsOptions_Init(&options);
    options.Stream.Purge.Subject = subject;
    options.Stream.Purge.Sequence = kvEntry_Revision(marker) + 1;
    return js_PurgeStream(bus->jetstream, stream, &options, NULL);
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
        status = kvWatcher_Next(&entry, watcher, end ? TAIL_MS : WAIT_MS);
        if (entry) {
            seen = kvEntry_Revision(entry);
            r = visit(context, entry, err);
        } else if (end && status == NATS_TIMEOUT) {
            /* The last entry may have expired. */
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
    int64_t limit_ns;
};

static int marker_visit(void *context, kvEntry *entry, struct error *err)
{
    const struct compaction *compaction = context;
    if (kvEntry_Created(entry) >= compaction->limit_ns)
        return 0;
    natsStatus status = kvEntry_Operation(entry) == kvOp_Put ? NATS_OK : marker_purge(compaction->bus, entry);
    if (status != NATS_OK)
        return error_refuse(err, ERROR_UNAVAILABLE, "cannot compact a bucket: %s", natsStatus_GetText(status));
    return 1;
}

/* cnats 3.4's kvStore_PurgeDeletes() will not do: it leaks every live entry, waits without a deadline, and also purges
 * a value that was written after it saw the marker. */
int bucket_compact_before(struct bus *bus, enum bucket_name bucket, int64_t limit_ns, struct error *err)
{
    return entries_visit(bus, bucket, false, marker_visit, &(struct compaction){ bus, limit_ns }, err);
}

int bucket_compact(struct bus *bus, enum bucket_name bucket, struct error *err)
{
    return bus->host ? remote_compact(bus, bucket, err)
                     : bucket_compact_before(bus, bucket, nats_NowInNanoSeconds() - MARKER_LIFE_NS, err);
}

/* One pass over a whole bucket. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <inttypes.h>
#include <sys/param.h>

#define PATIENCE_MS 20000
#define OPEN_MS 5000
#define SILENCE_MS 2000
#define RETRY_MS 100
/* A connected mirror has long since seen these, and one that reconnects starts afresh. */
#define MARKER_LIFE_NS (INT64_C(600) * 1000 * 1000 * 1000)

struct scan {
    struct bus *bus;
    enum bucket_name bucket;
    bool has_values;
    /* Gets the entries oldest first, for as long as it returns 1. */
    int (*visit)(void *context, natsMsg *entry, const jsMsgMetaData *metadata, struct error *err);
    void *context;

    uint64_t seen;
    struct deadline patience; /* For the next entry. */
    natsStatus loss;          /* Why the last watcher was given up. */
};

/* Asks the bucket's leader. */
static bool may_hold_more(const struct scan *scan)
{
    struct bucket_address address = bucket_address_of(scan->bucket, ">");
    char subject[BUS_SUBJECT_SIZE], request[BUS_SUBJECT_SIZE];
    text_format(subject, sizeof(subject), "$JS.API.STREAM.MSG.GET.%s", address.stream);
    text_format(request, sizeof(request), "{\"seq\":%" PRIu64 ",\"next_by_subj\":\"%s\"}", scan->seen + 1,
                address.subject);
    json_auto_t *next = NULL;
    return jetstream_ask(scan->bus, subject, request, &next, &(struct error){ 0 }) != -ENOENT;
}

/* These return 0 at the scan's end, a negative errno, or 1 if it needs another watcher. */
static int watcher_follow(struct scan *scan, natsSubscription *watcher, bool is_empty, struct error *err)
{
    /* The backlog is a count, which a key that is rewritten meanwhile or a replica that lags makes too small. So once
     * that has come, the leader says where the end is. */
    for (uint64_t received = 0, backlog = is_empty ? 0 : UINT64_MAX, end = 0;;) {
        /* A compaction may leave some for the next. */
        int r =
            backlog == 0 && end == 0 && scan->has_values ? bucket_last_sequence(scan->bus, scan->bucket, &end, err) : 0;
        if (r < 0 || (backlog == 0 && scan->seen >= end))
            return r;

        CLEANUP(nats_message_freep) natsMsg *entry = NULL;
        CLEANUP(nats_metadata_freep) jsMsgMetaData *metadata = NULL;
        scan->loss = bucket_watcher_next(watcher, SILENCE_MS, &received, &entry, &metadata);
        /* The last entries may have expired. But the watcher may as well be on a server that has died. */
        if (scan->loss != NATS_OK)
            return may_hold_more(scan);
        backlog = backlog ? MIN(backlog - 1, metadata->NumPending) : 0;
        if (metadata->Sequence.Stream <= scan->seen)
            continue;
        if ((r = scan->visit(scan->context, entry, metadata, err)) <= 0)
            return r;
        scan->seen = metadata->Sequence.Stream;
        scan->patience = deadline_in(PATIENCE_MS);
    }
}

static int watcher_try(struct scan *scan, struct error *err)
{
    natsSubscription *watcher = NULL;
    bool is_empty = false;
    scan->loss = bucket_watcher_open(scan->bus, scan->bucket, scan->has_values, OPEN_MS, &watcher, &is_empty);
    int r = scan->loss == NATS_OK ? watcher_follow(scan, watcher, is_empty, err) : 1;
    bucket_watcher_close(watcher);
    return r;
}

static int scan_run(struct scan scan, struct error *err)
{
    scan.patience = deadline_in(PATIENCE_MS);
    int r;
    while ((r = watcher_try(&scan, err)) > 0) {
        if (deadline_passed(scan.patience) || !bus_is_connected(scan.bus))
            return error_refuse(err, ERROR_UNAVAILABLE, "cannot read the %s bucket: %s", bucket_name_of(scan.bucket),
                                natsStatus_GetText(scan.loss));
        deadline_sleep(deadline_in(RETRY_MS));
    }
    return r;
}

struct visitor {
    enum bucket_name bucket;
    bucket_visit_fn *visit;
    void *context;
};

static int record_visit(void *context, natsMsg *entry, const jsMsgMetaData *metadata, struct error *err)
{
    (void)metadata;
    const struct visitor *visitor = context;
    if (nats_message_is_marker(entry))
        return 1;
    ProtobufCBinaryData value = { (size_t)natsMsg_GetDataLength(entry), (uint8_t *)natsMsg_GetData(entry) };
    int r = visitor->visit(visitor->context, bucket_key_of(visitor->bucket, entry), value, err);
    return r < 0 ? r : 1;
}

int bucket_each(struct bus *bus, enum bucket_name bucket, bucket_visit_fn *visit, void *context, struct error *err)
{
    struct visitor visitor = { bucket, visit, context };
    return scan_run((struct scan){ bus, bucket, .has_values = true, record_visit, &visitor }, err);
}

struct compaction {
    struct bus *bus;
    enum bucket_name bucket;
    enum marker_removal removal;
    int64_t limit_ns;
};

static int marker_visit(void *context, natsMsg *entry, const jsMsgMetaData *metadata, struct error *err)
{
    const struct compaction *compaction = context;
    if (metadata->Timestamp >= compaction->limit_ns)
        return 0;
    if (!nats_message_is_marker(entry))
        return 1;
    int r = marker_remove(compaction->bus, compaction->bucket, compaction->removal,
                          bucket_key_of(compaction->bucket, entry), metadata->Sequence.Stream, err);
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
    return scan_run((struct scan){ bus, bucket, .has_values = false, marker_visit, &compaction }, err);
}

int bucket_compact(struct bus *bus, enum bucket_name bucket, struct error *err)
{
    return bus->host ? remote_compact(bus, bucket, err)
                     : bucket_compact_before(bus, bucket, nats_NowInNanoSeconds() - MARKER_LIFE_NS, err);
}

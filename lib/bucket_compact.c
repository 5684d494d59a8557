/* Removing the markers of old deletions. cnats 3.4's kvStore_PurgeDeletes() will not do: it leaks every live entry,
 * waits without a deadline, and also purges a value that was written after it saw the marker. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#define WAIT_MS 20000
/* A connected mirror has long since seen these, and one that reconnects starts afresh. */
#define MARKER_LIFE_NS (INT64_C(600) * 1000 * 1000 * 1000)

static natsStatus marker_purge(struct bus *bus, kvEntry *marker)
{
    char stream[BUS_SUBJECT_SIZE], subject[2 * BUS_SUBJECT_SIZE];
    text_format(stream, sizeof(stream), "KV_%s", kvEntry_Bucket(marker));
    text_format(subject, sizeof(subject), "$KV.%s.%s", kvEntry_Bucket(marker), kvEntry_Key(marker));
    jsOptions options;
    jsOptions_Init(&options);
    options.Stream.Purge.Subject = subject;
    options.Stream.Purge.Sequence = kvEntry_Revision(marker) + 1;
    return js_PurgeStream(bus->jetstream, stream, &options, NULL);
}

int bucket_compact_before(struct bus *bus, enum bucket_name bucket, int64_t limit_ns, struct error *err)
{
    kvWatchOptions options;
    kvWatchOptions_Init(&options);
    options.MetaOnly = true;
    kvWatcher *watcher = NULL;
    natsStatus status = kvStore_WatchAll(&watcher, bus->buckets[bucket], &options);
    /* Entries come oldest first, and none marks the end. */
    for (bool has_more = true; status == NATS_OK && has_more;) {
        kvEntry *entry = NULL;
        status = kvWatcher_Next(&entry, watcher, WAIT_MS);
        has_more = entry && kvEntry_Created(entry) < limit_ns;
        if (has_more && kvEntry_Operation(entry) != kvOp_Put)
            status = marker_purge(bus, entry);
        kvEntry_Destroy(entry);
    }
    kvWatcher_Destroy(watcher);
    if (status != NATS_OK)
        return error_refuse(err, ERROR_UNAVAILABLE, "cannot compact a bucket: %s", natsStatus_GetText(status));
    return 0;
}

int bucket_compact(struct bus *bus, enum bucket_name bucket, struct error *err)
{
    return bucket_compact_before(bus, bucket, nats_NowInNanoSeconds() - MARKER_LIFE_NS, err);
}

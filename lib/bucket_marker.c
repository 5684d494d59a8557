/* Removes the marker that a deletion left, by a means that does the server's replicas no harm.
 *
 * A purge names the key, so it is right even on a replica whose sequence numbers have drifted, as they can after a
 * crash of nats-server 2.10. But when 2.9.10 replays a purge after a crash, it empties the whole replica. */
#include "lib/bus_private.h"

#include "lib/log.h"
#include "lib/text.h"

#include <stdatomic.h>

static int refuse_compaction(enum bucket_name bucket, const char *cause, struct error *err)
{
    return error_refuse(err, ERROR_UNAVAILABLE, "cannot compact the %s bucket: %s", bucket_name_of(bucket), cause);
}

int marker_removal_choose(struct bus *bus, enum bucket_name bucket, enum marker_removal *out, struct error *err)
{
    char subject[BUS_SUBJECT_SIZE];
    text_format(subject, sizeof(subject), "$JS.API.STREAM.INFO.%s", bucket_address_of(bucket, "").stream);
    json_auto_t *stream = NULL;
    int r = jetstream_ask(bus, subject, "", &stream, err);
    if (r < 0)
        return error_wrap(err, r, "cannot compact the %s bucket", bucket_name_of(bucket));

    double replicas = 0;
    int denies_delete = false;
    if (json_unpack(stream, "{s:{s:f,s?b}}", "config", "num_replicas", &replicas, "deny_delete", &denies_delete) < 0)
        return refuse_compaction(bucket, "the bus did not describe it", err);
    /* A description has had "ts" since 2.10. */
    if (replicas < 2 || json_object_get(stream, "ts"))
        *out = MARKERS_PURGED;
    else
        *out = denies_delete ? MARKERS_KEPT : MARKERS_DELETED;

    static atomic_bool has_warned[BUCKET_COUNT];
    if (*out == MARKERS_KEPT && !atomic_exchange(&has_warned[bucket], true))
        log_warn("the %s bucket keeps the markers of its deletions until nats-server is upgraded",
                 bucket_name_of(bucket));
    return 0;
}

/* After a purge that lies within a watcher's filter, nats-server 2.9 moves that watcher to the end of the bucket, past
 * all that it has yet to be sent. With a wildcard in the place of "$KV", the purge lies within none. */
static natsStatus marker_purge(struct bus *bus, enum bucket_name bucket, const char *key, uint64_t sequence)
{
    char subject[2 * BUS_SUBJECT_SIZE];
    text_format(subject, sizeof(subject), "*.%s.%s", bucket_name_of(bucket), key);
    jsOptions options;
    jsOptions_Init(&options);
    options.Stream.Purge.Subject = subject;
    options.Stream.Purge.Sequence = sequence + 1;
    return js_PurgeStream(bus->jetstream, bucket_address_of(bucket, "").stream, &options, NULL);
}

int marker_remove(struct bus *bus, enum bucket_name bucket, enum marker_removal removal, const char *key,
                  uint64_t sequence, struct error *err)
{
    struct bucket_address address = bucket_address_of(bucket, "");
    jsErrCode code = 0;
    natsStatus status = removal == MARKERS_PURGED ? marker_purge(bus, bucket, key, sequence)
                                                  : js_DeleteMsg(bus->jetstream, address.stream, sequence, NULL, &code);
    /* A write of the key, or another service's compaction, may have come first. */
    if (status == NATS_OK || (code && !bucket_may_hold(bus, bucket, sequence)))
        return 0;
    return refuse_compaction(bucket, natsStatus_GetText(status), err);
}

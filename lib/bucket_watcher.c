/* The stream of a bucket's entries, on which mirrors and scans are built. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"

#define WAIT_MS 5000
/* A lone server loses a watcher only together with its connection, which is noticed without them. */
#define HEARTBEAT_MS 60000
#define CLUSTER_HEARTBEAT_MS 5000

int64_t bucket_heartbeat_ms(const struct bus *bus)
{
    return bus->is_cluster ? CLUSTER_HEARTBEAT_MS : HEARTBEAT_MS;
}

/* cnats 3.4's reader thread holds no reference to the subscription whose message it is queueing, so one that is just
 * destroyed can be freed under it. Unsubscribing also deletes the consumer, and waits for that thread to bring the
 * answer. */
void bucket_watcher_close(natsSubscription *watcher)
{
    if (!watcher)
        return;
    natsSubscription_Unsubscribe(watcher);
    natsSubscription_Destroy(watcher);
}

/* KV's own watcher is this with a fixed heartbeat, which would be all that wakes an idle service. */
natsStatus bucket_watcher_open(struct bus *bus, enum bucket_name bucket, bool has_values, int64_t wait_ms,
                               natsSubscription **out, bool *is_empty)
{
    struct bucket_address address = bucket_address_of(bucket, ">");
    jsSubOptions options;
    jsSubOptions_Init(&options);
    options.Stream = address.stream;
    /* Not an ordered consumer: cnats 3.4 crashes when it makes one anew on a connection that has just broken, and frees
     * its name under whoever is unsubscribing. */
    options.Config.AckPolicy = js_AckNone;
    options.Config.MaxDeliver = 1;
    options.Config.FlowControl = true;
    options.Config.MemoryStorage = true;
    options.Config.Replicas = 1;
    options.Config.DeliverPolicy = js_DeliverLastPerSubject;
    options.Config.HeadersOnly = !has_values;
    options.Config.Heartbeat = bucket_heartbeat_ms(bus) * 1000000;

    /* A watcher takes its wait from its context, and keeps a reference to that. */
    jsCtx *jetstream = NULL;
    natsSubscription *watcher = NULL;
    jsConsumerInfo *info = NULL;
    natsStatus status = natsConnection_JetStream(&jetstream, bus->connection,
                                                 &(jsOptions){ .Wait = bus->is_cluster ? wait_ms : WAIT_MS });
    if (status == NATS_OK)
        status = js_SubscribeSync(&watcher, jetstream, address.subject, NULL, &options, NULL);
    /* Flow control bounds what waits. */
    if (status == NATS_OK)
        status = natsSubscription_SetPendingLimits(watcher, -1, -1);
    if (status == NATS_OK)
        status = natsSubscription_GetConsumerInfo(&info, watcher, NULL, NULL);
    if (status == NATS_OK) {
        *is_empty = info->Delivered.Consumer == 0 && info->NumPending == 0;
        *out = TAKE(watcher);
    }
    jsConsumerInfo_Destroy(info);
    bucket_watcher_close(watcher);
    jsCtx_Destroy(jetstream);
    return status;
}

natsStatus bucket_watcher_next(natsSubscription *watcher, int64_t wait_ms, uint64_t *received, natsMsg **entry,
                               jsMsgMetaData **metadata)
{
    natsStatus status = natsSubscription_NextMsg(entry, watcher, wait_ms);
    if (status == NATS_OK)
        status = natsMsg_GetMetaData(metadata, *entry);
    return status == NATS_OK && (*metadata)->Sequence.Consumer != ++*received ? NATS_MISMATCH : status;
}

/* Mirrors of buckets. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/workqueue.h"

#include <sys/param.h>

#define RETRY_MS 100
#define STALL_MS 2000

/* A cluster may give a new watcher to a server that has died, and then never answers. So the first waits are short,
 * and grow for the sake of a large bucket. */
#define OPEN_FIRST_MS 1000
#define OPEN_MAX_MS 16000
#define OPENS_PER_DOUBLING 4

struct bucket_watch {
    struct bus *bus;
    enum bucket_name bucket;
    const struct bucket_mirror *mirror;
    void *context;

    /* Stopping a watcher waits for its server, which may be the one that died. Nothing else must wait for that. */
    struct workqueue *stopper;
    pthread_mutex_t stopping; /* Taken before the lock. While it is held, the watcher stays. */

    pthread_mutex_t lock;
    pthread_cond_t advanced;
    natsSubscription *watcher;
    bool is_whole; /* The mirror has had all that the bucket held when the watcher started. */
    bool is_stale; /* There has been a reconnection since then. */
    uint64_t seen;
    uint64_t progress; /* Counts watchers and entries. */
};

static void entry_deliver(const struct bucket_watch *watch, natsMsg *entry)
{
    const char *key = bucket_key_of(watch->bucket, entry);
    CLEANUP(message_freep) void *value = NULL;
    if (!nats_message_is_marker(entry) && !(value = nats_message_unpack(entry, watch->mirror->type)))
        log_error("the record of %s in the %s bucket is damaged", key, bucket_name_of(watch->bucket));
    watch->mirror->change(watch->context, key, value);
}

static void watch_advance(struct bucket_watch *watch, uint64_t sequence, bool completes)
{
    LOCK_SCOPE(&watch->lock);
    watch->seen = sequence > watch->seen ? sequence : watch->seen;
    watch->progress++;
    watch->is_whole |= completes && !watch->is_stale;
    pthread_cond_broadcast(&watch->advanced);
}

/* Returns whether there has been a reconnection since the last call. */
static bool watcher_install(struct bucket_watch *watch, natsSubscription *watcher)
{
    LOCK_SCOPE(&watch->lock);
    bool was_stale = watch->is_stale;
    watch->watcher = watcher;
    watch->is_whole = watch->is_stale = false;
    watch->seen = 0;
    watch->progress++;
    return was_stale;
}

/* The last write may be gone, and then is never delivered. But on a cluster it may also be missing only because the
 * watcher's replica lags. */
static void watcher_complete(struct bucket_watch *watch, uint64_t start_sequence)
{
    bool is_due = watch->bus->is_cluster && watch->seen < start_sequence &&
                  bucket_may_hold(watch->bus, watch->bucket, start_sequence);
    watch_advance(watch, is_due ? 0 : start_sequence, true);
}

/* The watcher's own wait may have grown long, and its server may be dead. */
static bool watcher_exists(natsSubscription *watcher)
{
    jsConsumerInfo *info = NULL;
    natsStatus status = natsSubscription_GetConsumerInfo(&info, watcher, &(jsOptions){ .Wait = STALL_MS }, NULL);
    jsConsumerInfo_Destroy(info);
    return status == NATS_OK;
}

/* Returns when the watcher is gone or has lost an entry. A heartbeat shows a loss at the end, as NATS_MISMATCH. */
static void watcher_follow(struct bucket_watch *watch, natsSubscription *watcher, uint64_t start_sequence,
                           bool is_empty)
{
    watch->mirror->reset(watch->context);
    if (is_empty)
        watcher_complete(watch, start_sequence);

    uint64_t received = 0;
    /* At most this many are to come of what was there. A key that is rewritten meanwhile can make them fewer. */
    for (uint64_t backlog = is_empty ? 0 : UINT64_MAX;;) {
        CLEANUP(nats_message_freep) natsMsg *entry = NULL;
        CLEANUP(nats_metadata_freep) jsMsgMetaData *metadata = NULL;
        natsStatus status =
            bucket_watcher_next(watcher, 2 * bucket_heartbeat_ms(watch->bus), &received, &entry, &metadata);
        if (status == NATS_TIMEOUT && watcher_exists(watcher))
            continue;
        if (status != NATS_OK)
            return;
        entry_deliver(watch, entry);
        watch_advance(watch, metadata->Sequence.Stream, false);
        if (backlog > 0 && (backlog = MIN(backlog - 1, metadata->NumPending)) == 0)
            watcher_complete(watch, start_sequence);
    }
}

static void watcher_retire(struct bucket_watch *watch, natsSubscription *watcher)
{
    LOCK_SCOPE(&watch->stopping);
    watcher_install(watch, NULL);
    bucket_watcher_close(watcher);
}

static void *watch_run(void *argument)
{
    struct bucket_watch *watch = argument;
    for (unsigned failures = 0;; failures++) {
        int64_t wait_ms = MIN(OPEN_FIRST_MS << MIN(failures / OPENS_PER_DOUBLING, 8), OPEN_MAX_MS);
        struct error err = { 0 };
        uint64_t start_sequence = 0;
        natsSubscription *watcher = NULL;
        bool is_empty = false;
        if (bucket_last_sequence(watch->bus, watch->bucket, &start_sequence, &err) < 0 ||
            bucket_watcher_open(watch->bus, watch->bucket, true, wait_ms, &watcher, &is_empty) != NATS_OK) {
            deadline_sleep(deadline_in(RETRY_MS));
            continue;
        }
        failures = 0;
        if (!watcher_install(watch, watcher))
            watcher_follow(watch, watcher, start_sequence, is_empty);
        watcher_retire(watch, watcher);
    }
    return NULL;
}

static natsSubscription *stale_watcher(struct bucket_watch *watch)
{
    LOCK_SCOPE(&watch->lock);
    return watch->is_stale ? watch->watcher : NULL;
}

static void watcher_stop(void *argument)
{
    struct bucket_watch *watch = argument;
    LOCK_SCOPE(&watch->stopping);
    natsSubscription *watcher = stale_watcher(watch);
    if (watcher)
        natsSubscription_Unsubscribe(watcher);
}

/* The lock is held. */
static void watcher_abandon(struct bucket_watch *watch)
{
    watch->is_whole = false;
    watch->is_stale = true;
    /* A full queue means that a stop is due already. */
    workqueue_submit(watch->stopper, watcher_stop, watch);
}

/* A restarted server has forgotten the watcher, which would take two heartbeats to notice. */
static void watch_restart(void *context)
{
    struct bucket_watch *watch = context;
    LOCK_SCOPE(&watch->lock);
    watcher_abandon(watch);
}

int bucket_watch_start(struct bus *bus, enum bucket_name bucket, const struct bucket_mirror *mirror, void *context,
                       struct bucket_watch **out, struct error *err)
{
    CLEANUP(freep) struct bucket_watch *watch = malloc(sizeof(*watch));
    if (!watch)
        return error_no_memory(err);
    *watch = (struct bucket_watch){ .bus = bus, .bucket = bucket, .mirror = mirror, .context = context };
    watch->stopper = workqueue_new(1, 1);
    if (!watch->stopper)
        return error_no_memory(err);
    pthread_mutex_init(&watch->stopping, NULL);
    pthread_mutex_init(&watch->lock, NULL);
    pthread_cond_init(&watch->advanced, NULL);

    pthread_t thread;
    int failure = pthread_create(&thread, NULL, watch_run, watch);
    if (failure) {
        workqueue_free(watch->stopper);
        return error_errno(err, -failure, "cannot start a thread");
    }
    pthread_detach(thread);
    bus_on_reconnect(bus, watch_restart, watch);
    *out = TAKE(watch);
    return 0;
}

int bucket_watch_catch_up(struct bucket_watch *watch, struct deadline deadline, struct error *err)
{
    uint64_t sequence = 0;
    int r = bucket_last_sequence(watch->bus, watch->bucket, &sequence, err);
    if (r < 0)
        return r;

    LOCK_SCOPE(&watch->lock);
    while (!watch->is_whole || watch->seen < sequence) {
        uint64_t progress = watch->progress;
        if (deadline_cond_wait(deadline_earlier(deadline, deadline_in(STALL_MS)), &watch->advanced, &watch->lock) == 0)
            continue;
        if (deadline_passed(deadline))
            return error_refuse(err, ERROR_UNAVAILABLE, "the copy of the directory has fallen behind the bus");
        /* A watcher lives on one server of a cluster, which need not be ours, and is lost with it. */
        if (watch->bus->is_cluster && watch->watcher && watch->progress == progress)
            watcher_abandon(watch);
    }
    return 0;
}

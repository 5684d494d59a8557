/* The JetStream KV buckets, whose values are protobuf messages. Keys are IDs, host names or hex digests.
 * A failure of the bus is ERROR_UNAVAILABLE, never ERROR_NOT_FOUND. On a cluster each bucket has three replicas, and
 * a call waits out the election of a leader, for up to 20 s. */
#pragma once

#include "lib/bus.h"

/* The numbers are stored, and travel on the bus: only append. */
enum bucket_name {
    BUCKET_HOSTS,       /* host -> Host, from workers */
    BUCKET_OWNERS,      /* sandbox ID -> Owner, from schedulers */
    BUCKET_SANDBOXES,   /* sandbox ID -> Sandbox, from workers */
    BUCKET_OPERATIONS,  /* operation ID -> Operation, from workers; expires */
    BUCKET_SESSIONS,    /* session ID -> SessionLocator, from workers; expires */
    BUCKET_SNAPSHOTS,   /* snapshot ID -> Snapshot, from workers */
    BUCKET_KEYS,        /* key hash -> ApiKey, from the broker */
    BUCKET_IDEMPOTENCY, /* digest of scope and key -> the first request; rate_TENANT; from APIs; expires */
    BUCKET_LEASES,      /* host -> its lease, from gateways and schedulers */
    BUCKET_BROKER,      /* KIND_ID -> Record, from brokers */
    BUCKET_RATES,       /* sandbox ID -> Rates, from brokers */
    BUCKET_DEPOTS,      /* tenant ID -> Catalogue, from workers */
    BUCKET_TENANTS,     /* tenant ID -> Account, from the broker */
    BUCKET_ALLOTMENTS,  /* tenant ID -> Allotments, from schedulers */
    BUCKET_USAGE,       /* TENANT_HOUR -> UsageHour, from schedulers; expires */
    BUCKET_COUNT,
};

#define USAGE_KEPT_DAYS 400

const char *bucket_name_of(enum bucket_name bucket);

/* The `format` that this release writes in every record. */
#define RECORD_FORMAT 1

/* Makes the buckets that are missing. Call it once, before the rest. */
int buckets_open(struct bus *bus, struct deadline deadline, struct error *err);

/* Asks the stream's leader, so it is never stale. `out` points to a pointer, for message_free(); `revision` may be
 * NULL. An absent key is -ENOENT, and nothing else is. */
int bucket_get(struct bus *bus, enum bucket_name bucket, const char *key, const ProtobufCMessageDescriptor *type,
               void *out, uint64_t *revision, struct error *err);

/* The same, with the value for packed_clear(). An absent key has a revision too: that of its deletion, or 0. */
int bucket_get_packed(struct bus *bus, enum bucket_name bucket, const char *key, ProtobufCBinaryData *out,
                      uint64_t *revision, struct error *err);

/* bucket_get(), but one brief attempt that waits out no election. For a caller that has a mirror to fall back on. */
int bucket_get_briefly(struct bus *bus, enum bucket_name bucket, const char *key,
                       const ProtobufCMessageDescriptor *type, void *out, struct error *err);

/* Every write, in its general form. A conditional one is as bucket_swap() describes. */
struct bucket_write {
    ProtobufCBinaryData value;
    bool deletes;
    bool is_conditional;
    uint64_t revision;
    bool is_exact; /* Revision 0 does not match a key that has been deleted. */
};

int bucket_write(struct bus *bus, enum bucket_name bucket, const char *key, const struct bucket_write *write,
                 struct error *err);

int bucket_put(struct bus *bus, enum bucket_name bucket, const char *key, const ProtobufCMessage *value,
               struct error *err);
int bucket_put_packed(struct bus *bus, enum bucket_name bucket, const char *key, const void *value, size_t size,
                      struct error *err);

/* Compare-and-swap: revision 0 means that the key must be absent, and BUCKET_UNWRITTEN that it must not have the marker
 * of a deletion either. -EEXIST if another writer came first. */
#define BUCKET_UNWRITTEN UINT64_MAX
int bucket_swap(struct bus *bus, enum bucket_name bucket, const char *key, const ProtobufCMessage *value,
                uint64_t revision, struct error *err);

/* For a loop around a compare-and-swap: whether to try again after the result `*r`, which becomes ERROR_UNAVAILABLE
 * when there have been too many races. `races` starts at 0. */
bool bucket_lost_race(int *r, unsigned *races, struct error *err);

/* An absent key is no error. */
int bucket_delete(struct bus *bus, enum bucket_name bucket, const char *key, struct error *err);

/* As bucket_swap(): -EEXIST if the key has been written since that revision, which is not 0. */
int bucket_delete_at(struct bus *bus, enum bucket_name bucket, const char *key, uint64_t revision, struct error *err);

/* Visits every record, oldest first. One that is rewritten meanwhile may come again. */
typedef int bucket_visit_fn(void *context, const char *key, ProtobufCBinaryData value, struct error *err);
int bucket_each(struct bus *bus, enum bucket_name bucket, bucket_visit_fn *visit, void *context, struct error *err);

/* Removes the markers that old deletions left. */
int bucket_compact(struct bus *bus, enum bucket_name bucket, struct error *err);

/* Keeps a local copy of a bucket. The calls come one at a time, from the watch's own thread. */
struct bucket_mirror {
    const ProtobufCMessageDescriptor *type;
    /* Forget everything: after a reconnection the whole bucket is delivered again. */
    void (*reset)(void *context);
    /* The value lasts for the call, and is NULL for a deletion. */
    void (*change)(void *context, const char *key, const void *value);
};

/* A watch lasts as long as the process. */
struct bucket_watch;

int bucket_watch_start(struct bus *bus, enum bucket_name bucket, const struct bucket_mirror *mirror, void *context,
                       struct bucket_watch **out, struct error *err);

/* Returns once the mirror has seen every write that was acknowledged before the call. */
int bucket_watch_catch_up(struct bucket_watch *watch, struct deadline deadline, struct error *err);

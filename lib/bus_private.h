/* The inside of a bus, shared by the files that make it up: bus.c, bus_call.c, bus_serve.c and bucket*.c. */
#pragma once

#include "lib/bucket.h"

#include <jansson.h>
#include <nats/nats.h>
#include <sys/queue.h>

#define BUS_PENDING_CHAINS 256
#define BUS_LISTENERS_MAX 16

/* A service publishes to this and its prefix when it starts to serve, or has reconnected. */
#define BUS_HELLO_PREFIX "hello."
#define BUS_FROM "from."
#define BUS_REQUEST_HEADER "Berth-Request"
#define BUCKET_OPERATION_HEADER "KV-Operation"

struct bus {
    natsConnection *connection;
    bool is_cluster;
    natsSubscription *replies;
    natsSubscription *hellos;
    char inbox[100];  /* Ends with a dot, which a call's number follows. */
    const char *host; /* NULL unless it is confined. */
    void (*_Atomic on_expulsion)(void);
    SLIST_HEAD(, server) servers;

    jsCtx *jetstream;

    pthread_mutex_t lock; /* For all that follows. */
    unsigned callers;     /* The connection and subscriptions that may still call us back. */
    pthread_cond_t caller_left;
    LIST_HEAD(, bus_pending) pending[BUS_PENDING_CHAINS];
    size_t listener_count;
    struct bus_listener {
        void (*notify)(void *context);
        void *context;
    } listeners[BUS_LISTENERS_MAX];
};

void bus_on_reply(natsConnection *connection, natsSubscription *subscription, natsMsg *message, void *closure);
void bus_on_hello(natsConnection *connection, natsSubscription *subscription, natsMsg *message, void *closure);

/* Paces the attempts to reach something that is away. Declare it as { 0 }. */
struct absence {
    struct deadline patience;
    unsigned pause_ms;
    unsigned limit_ms; /* 0 for BUS_ABSENCE_MS. */
};

/* Pauses before the next attempt. False once the limit has passed since the first failure. */
bool absence_outwait(struct absence *absence);

#define BUCKET_KEY_SIZE 128

/* KV's own calls may read from a stale replica and hide why a write failed, so we use the stream behind it. */
struct bucket_address {
    char stream[32];
    char subject[64 + BUCKET_KEY_SIZE];
};

struct bucket_address bucket_address_of(enum bucket_name bucket, const char *key);
const char *bucket_key_of(enum bucket_name bucket, natsMsg *entry);

/* The sequence number of the bucket's last write, from its leader. */
int bucket_last_sequence(struct bus *bus, enum bucket_name bucket, uint64_t *out, struct error *err);

/* How often a server tells an idle watcher what it has sent. */
int64_t bucket_heartbeat_ms(const struct bus *bus);

/* It gets the last write of each key, and then every write. The wait is for each of its requests to a cluster. */
natsStatus bucket_watcher_open(struct bus *bus, enum bucket_name bucket, bool has_values, int64_t wait_ms,
                               natsSubscription **out, bool *is_empty);

/* `received` counts the entries, from 0, and a lost one is NATS_MISMATCH. Free both results whatever it returns. */
natsStatus bucket_watcher_next(natsSubscription *watcher, int64_t wait_ms, uint64_t *received, natsMsg **entry,
                               jsMsgMetaData **metadata);

/* It may wait as long as one of the watcher's requests. `watcher` may be NULL. */
void bucket_watcher_close(natsSubscription *watcher);

/* A request to JetStream's API. Every number in `out` is a real. -ENOENT if it asks for a message that is not there. */
int jetstream_ask(struct bus *bus, const char *subject, const char *request, json_t **out, struct error *err);

/* Whether the node that answers is older than 2.12. False if none does. */
bool jetstream_is_unfit_for_cluster(struct bus *bus);

enum marker_removal { MARKERS_PURGED, MARKERS_DELETED, MARKERS_KEPT };

/* Asks the bucket's leader. */
int marker_removal_choose(struct bus *bus, enum bucket_name bucket, enum marker_removal *out, struct error *err);

/* One that is gone already is no error. `removal` is not MARKERS_KEPT. */
int marker_remove(struct bus *bus, enum bucket_name bucket, enum marker_removal removal, const char *key,
                  uint64_t sequence, struct error *err);

/* bucket_compact(), for the deletions before that Unix time. */
int bucket_compact_before(struct bus *bus, enum bucket_name bucket, int64_t limit_ns, struct error *err);

/* Returns -EEXIST. */
int bucket_refuse_race(const char *key, struct error *err);

/* bucket_get_packed(), bucket_write() and bucket_compact(), on a confined bus. */
int remote_get(struct bus *bus, enum bucket_name bucket, const char *key, ProtobufCBinaryData *out, uint64_t *revision,
               struct error *err);
int remote_write(struct bus *bus, enum bucket_name bucket, const char *key, const struct bucket_write *write,
                 struct error *err);
int remote_compact(struct bus *bus, enum bucket_name bucket, struct error *err);

/* Whether the bucket may still hold that write. */
bool bucket_may_hold(struct bus *bus, enum bucket_name bucket, uint64_t sequence);

static inline void nats_message_freep(natsMsg **message)
{
    natsMsg_Destroy(*message);
}

static inline void nats_metadata_freep(jsMsgMetaData **metadata)
{
    jsMsgMetaData_Destroy(*metadata);
}

/* Whether a write to a bucket is a deletion. */
static inline bool nats_message_is_marker(natsMsg *message)
{
    const char *operation;
    return natsMsgHeader_Get(message, BUCKET_OPERATION_HEADER, &operation) == NATS_OK;
}

static inline void *nats_message_unpack(natsMsg *message, const ProtobufCMessageDescriptor *type)
{
    return protobuf_c_message_unpack(type, NULL, (size_t)natsMsg_GetDataLength(message),
                                     (const uint8_t *)natsMsg_GetData(message));
}

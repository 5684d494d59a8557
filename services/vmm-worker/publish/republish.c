#include "services/vmm-worker/publish/republish.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/workqueue.h"
#include "proto/records.pb-c.h"
#include "proto/scheduler.pb-c.h"
#include "services/vmm-worker/db/copies.h"
#include "services/vmm-worker/move/fence.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/snapshot/custody.h"

#include <string.h>

#define RETRY_MS 2000

/* What routes requests comes first. */
static const struct mirrored {
    enum bucket_name bucket;
    const ProtobufCMessageDescriptor *type;
    bool keeps_other_value; /* The scheduler may have given the sandbox to another host. */
} buckets[] = {
    { BUCKET_OWNERS, &bus__owner__descriptor, .keeps_other_value = true },
    { BUCKET_SANDBOXES, &bus__sandbox__descriptor },
    { BUCKET_SESSIONS, &bus__session_locator__descriptor },
    { BUCKET_SNAPSHOTS, &bus__snapshot__descriptor },
    { BUCKET_OPERATIONS, &bus__operation__descriptor },
};

/* Returns 1 if KV must be told, 0 if not, or a negative errno. */
static int is_stale(struct worker *worker, const struct mirrored *mirrored, const struct copy *copy, struct error *err)
{
    CLEANUP(message_freep) ProtobufCMessage *found = NULL;
    int r = bucket_get(worker->bus, copy->bucket, copy->key, mirrored->type, &found, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    r = copy->bucket == BUCKET_SNAPSHOTS ? snapshot_yield(worker, copy->value, (Bus__Snapshot *)found, err) : 0;
    if (r != 0)
        return r < 0 ? r : 0;
    if (!found)
        return copy->value.data != NULL;
    if (!copy->value.data)
        return 1;
    if (mirrored->keeps_other_value)
        return 0;

    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (message_pack(found, &packed) < 0)
        return error_no_memory(err);
    return packed.len != copy->value.len || memcmp(packed.data, copy->value.data, packed.len) != 0;
}

static int republish_bucket(struct worker *worker, const struct mirrored *mirrored, struct error *err)
{
    for (char after[ID_SIZE] = "";;) {
        CLEANUP(copies_clear) struct copies page = { 0 };
        int r = db_list_copies(worker->db, mirrored->bucket, after, &page, err);
        for (size_t i = 0; r >= 0 && i < page.count; i++) {
            r = is_stale(worker, mirrored, &page.items[i], err);
            if (r > 0)
                r = db_requeue_copy(worker->db, &page.items[i], err);
        }
        if (r < 0 || page.count == 0)
            return r;
        outbox_kick(worker->outbox);
        text_copy(after, sizeof(after), page.items[page.count - 1].key);
    }
}

int republish_now(struct worker *worker, struct error *err)
{
    if (fence_all(worker, err) < 0 && worker->is_started)
        log_warn("cannot tell whether its sandboxes are still this host's: %s", err->message);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(buckets); i++)
        r = republish_bucket(worker, &buckets[i], err);
    return r;
}

static void ring(void *worker, const char *key)
{
    (void)key;
    republish_start(worker);
}

/* If the bus fails under this, the reconnection starts it again. Nothing tells when a registry is back. */
static void republish(void *context)
{
    static struct alarm retry = { ring };
    struct worker *worker = context;
    struct error err = { 0 };
    if (republish_now(worker, &err) >= 0)
        return;
    log_warn("cannot compare KV with the database: %s", err.message);
    retry.context = worker;
    if (bus_is_connected(worker->bus))
        alarms_set(worker->alarms, &retry, deadline_in(RETRY_MS));
}

void republish_start(struct worker *worker)
{
    if (workqueue_submit(worker->pool, republish, worker) < 0)
        log_warn("cannot compare KV with the database: the pool is full");
}

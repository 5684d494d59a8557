#include "services/vmm-worker/publish/claim.h"

#include "lib/cleanup.h"
#include "proto/records.pb-c.h"
#include "proto/scheduler.pb-c.h"

#include <string.h>

#define TRIES_MAX 4

/* `out` stays NULL, and `revision` 0, for a key that is absent. */
static int read_key(struct bus *bus, enum bucket_name bucket, const char *key, void *out, uint64_t *revision,
                    struct error *err)
{
    int r = bucket_get(bus, bucket, key, bucket == BUCKET_OWNERS ? &bus__owner__descriptor : &bus__sandbox__descriptor,
                       out, revision, err);
    return r == -ENOENT ? 0 : r;
}

/* An owner that exists is the scheduler's. A sandbox that has moved leaves one with no host, so that a host that comes
 * back with an old copy learns that it is old. */
static int publish_owner(struct bus *bus, const char *host_name, const struct copy *copy, struct error *err)
{
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    uint64_t revision = 0;
    int r = read_key(bus, BUCKET_OWNERS, copy->key, &owner, &revision, err);
    if (r < 0 || (copy->value.data ? owner != NULL : !owner || strcmp(owner->host, host_name) != 0))
        return r;
    if (copy->value.data) {
        owner = bus__owner__unpack(NULL, copy->value.len, copy->value.data);
        return owner ? bucket_swap(bus, BUCKET_OWNERS, copy->key, &owner->base, 0, err) : error_no_memory(err);
    }
    if (owner->generation <= 1)
        return bucket_delete_at(bus, BUCKET_OWNERS, copy->key, revision, err);
    Bus__Owner tombstone = BUS__OWNER__INIT;
    tombstone.format = RECORD_FORMAT;
    tombstone.generation = owner->generation;
    return bucket_swap(bus, BUCKET_OWNERS, copy->key, &tombstone.base, revision, err);
}

/* The record's revision is read before the owner. So if another host adopts the sandbox meanwhile, either the owner
 * shows that or the swap fails. */
static int publish_record(struct bus *bus, const char *host_name, const struct copy *copy, struct error *err)
{
    CLEANUP(message_freep) Bus__Sandbox *found = NULL;
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    uint64_t revision = 0;
    int r = read_key(bus, BUCKET_SANDBOXES, copy->key, &found, &revision, err);
    if (r >= 0)
        r = read_key(bus, BUCKET_OWNERS, copy->key, &owner, NULL, err);
    if (r < 0)
        return r;
    bool is_ours = !owner || strcmp(owner->host, host_name) == 0;
    if (!copy->value.data)
        return found && is_ours ? bucket_delete_at(bus, BUCKET_SANDBOXES, copy->key, revision, err) : 0;

    CLEANUP(message_freep) Bus__Sandbox *record = bus__sandbox__unpack(NULL, copy->value.len, copy->value.data);
    if (!record)
        return error_no_memory(err);
    if (owner && (owner->generation > record->generation || (owner->generation == record->generation && !is_ours)))
        return 0;
    return bucket_swap(bus, BUCKET_SANDBOXES, copy->key, &record->base, revision, err);
}

/* An old copy of a sandbox prunes its rolling snapshots, and takes them along when it ends. Its successor has them. */
static int publish_snapshot_deletion(struct bus *bus, const char *host_name, const struct copy *copy, struct error *err)
{
    CLEANUP(message_freep) Bus__Snapshot *found = NULL;
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    uint64_t revision = 0;
    int r = bucket_get(bus, BUCKET_SNAPSHOTS, copy->key, &bus__snapshot__descriptor, &found, &revision, err);
    if (r == 0 && found->tier[0] && strcmp(found->host, host_name) != 0)
        r = read_key(bus, BUCKET_OWNERS, found->sandbox_id, &owner, NULL, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    bool is_successors = owner && owner->generation > 1 && strcmp(owner->host, found->host) == 0;
    return is_successors ? 0 : bucket_delete_at(bus, BUCKET_SNAPSHOTS, copy->key, revision, err);
}

bool claim_guards(const struct copy *copy)
{
    return copy->bucket == BUCKET_SANDBOXES || copy->bucket == BUCKET_OWNERS ||
           (copy->bucket == BUCKET_SNAPSHOTS && !copy->value.data);
}

int claim_publish(struct bus *bus, const char *host_name, const struct copy *copy, struct error *err)
{
    int r = -EEXIST;
    for (unsigned tries = 0; r == -EEXIST && tries < TRIES_MAX; tries++)
        r = copy->bucket == BUCKET_OWNERS      ? publish_owner(bus, host_name, copy, err)
            : copy->bucket == BUCKET_SANDBOXES ? publish_record(bus, host_name, copy, err)
                                               : publish_snapshot_deletion(bus, host_name, copy, err);
    return r;
}

#include "services/api/core/idempotency.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

#include <string.h>

/* A round is lost only when a record comes or goes in the middle of it. */
#define STAKE_ROUNDS 8

void claim_init(struct claim *claim)
{
    *claim = (struct claim){ .once = random_u64() };
    id_generate("", claim->uuid);
}

void claim_clear(struct claim *claim)
{
    message_free(TAKE(claim->record));
}

struct sandbox_id claim_sandbox_id(const struct claim *claim)
{
    struct sandbox_id id;
    (void)text_format(id.text, sizeof(id.text), "sbx_%s", claim->uuid);
    return id;
}

struct operation_id claim_operation_id(const struct claim *claim)
{
    struct operation_id id;
    (void)text_format(id.text, sizeof(id.text), "op_%s", claim->uuid);
    return id;
}

struct session_id claim_session_id(const struct claim *claim, const char *prefix)
{
    struct session_id id;
    (void)text_format(id.text, sizeof(id.text), "%s%s", prefix, claim->uuid);
    return id;
}

struct snapshot_id claim_snapshot_id(const struct claim *claim)
{
    struct snapshot_id id;
    (void)text_format(id.text, sizeof(id.text), "snap_%s", claim->uuid);
    return id;
}

/* The UUID keeps its time and version. Its last group, by which people tell sandboxes apart, is drawn anew. */
struct sandbox_id claim_child_id(const struct claim *claim, size_t index)
{
    char seed[ID_SIZE + 24];
    (void)text_format(seed, sizeof(seed), "%s %zu", claim->uuid, index);
    struct sandbox_id id;
    (void)text_format(id.text, sizeof(id.text), "sbx_%.24s%.12s", claim->uuid, digest_of(seed, strlen(seed)).hex);
    return id;
}

/* Returns -EEXIST unless the key is still at that revision. */
static int record_ours(struct core *core, struct claim *claim, struct digest fingerprint, uint64_t revision,
                       struct error *err)
{
    Bus__Claim record = BUS__CLAIM__INIT;
    record.format = RECORD_FORMAT;
    record.fingerprint = fingerprint.hex;
    record.uuid = claim->uuid;
    record.once = claim->once;
    int r = bucket_swap(core->bus, BUCKET_IDEMPOTENCY, claim->key.hex, &record.base, revision, err);
    if (r < 0)
        return r;
    claim->record = message_copy(&record.base);
    return claim->record ? 0 : error_no_memory(err);
}

int claim_stake(struct core *core, struct claim *claim, struct digest key, struct digest fingerprint,
                uint64_t replay_ms, struct error *err)
{
    claim->key = key;
    uint64_t revision = 0;
    for (unsigned round = 0; round < STAKE_ROUNDS; round++) {
        int r = record_ours(core, claim, fingerprint, revision, err);
        if (r != -EEXIST)
            return r;

        CLEANUP(message_freep) Bus__Claim *first = NULL;
        revision = 0;
        r = bucket_get(core->bus, BUCKET_IDEMPOTENCY, key.hex, &bus__claim__descriptor, &first, &revision, err);
        if (r == -ENOENT)
            continue;
        if (r < 0)
            return r;
        if (strcmp(first->fingerprint, fingerprint.hex) != 0)
            return error_refuse(err, ERROR_IDEMPOTENCY, "this idempotency key was used for a different request");
        if (first->settled_at_ms && clock_unix_ms() > first->settled_at_ms + replay_ms)
            continue;

        (void)text_copy(claim->uuid, sizeof(claim->uuid), first->uuid);
        claim->once = first->once;
        claim->is_replay = true;
        claim->record = TAKE(first);
        return 0;
    }
    return error_refuse(err, ERROR_UNAVAILABLE, "too many requests share this idempotency key at once");
}

int claim_settle(struct core *core, struct claim *claim, unsigned status, struct span reply, struct error *err)
{
    /* Duplicates change neither the first reply nor its age. */
    if (!claim->record || claim->record->reply.len > 0 || (claim->record->settled_at_ms && reply.size == 0))
        return 0;
    Bus__Claim record = *claim->record;
    record.settled_at_ms = clock_unix_ms();
    record.status = status;
    if (reply.size <= CLAIM_REPLY_MAX_BYTES)
        record.reply = (ProtobufCBinaryData){ reply.size, (uint8_t *)reply.data };
    return bucket_put(core->bus, BUCKET_IDEMPOTENCY, claim->key.hex, &record.base, err);
}

int claim_withdraw(struct core *core, struct claim *claim, struct error *err)
{
    if (!claim->record || claim->is_replay)
        return 0;
    claim_clear(claim);
    return bucket_delete(core->bus, BUCKET_IDEMPOTENCY, claim->key.hex, err);
}

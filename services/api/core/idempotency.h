/* Idempotency keys. The first request with a key records the IDs that it will use. Every call behind the API is safe
 * to repeat with the same IDs, so a duplicate, concurrent or late, acts on the same objects and adds nothing. */
#pragma once

#include "lib/digest.h"
#include "lib/reader.h"
#include "proto/api.pb-c.h"
#include "services/api/core/core.h"

/* A larger reply is not recorded. */
#define CLAIM_REPLY_MAX_BYTES ((size_t)64 * 1024)

/* The IDs for whatever a request makes. Without a key they are simply new. */
struct claim {
    char uuid[ID_SIZE];
    uint64_t once;  /* For Request.once. A request that makes several such calls adds 1 for each. */
    bool is_replay; /* Another request came first with this key. It may not have finished. */

    struct digest key;
    Bus__Claim *record; /* NULL without a key. */
};

void claim_init(struct claim *claim);
void claim_clear(struct claim *claim);

struct sandbox_id claim_sandbox_id(const struct claim *claim);
struct operation_id claim_operation_id(const struct claim *claim);
struct session_id claim_session_id(const struct claim *claim, const char *prefix);
struct snapshot_id claim_snapshot_id(const struct claim *claim);

/* For a request that makes several sandboxes. */
struct sandbox_id claim_child_id(const struct claim *claim, size_t index);

/* Records the claim's IDs under the key, or adopts those already there. Another fingerprint is ERROR_IDEMPOTENCY.
 * A record that was settled more than `replay_ms` ago is taken over, so that the request acts again. */
int claim_stake(struct core *core, struct claim *claim, struct digest key, struct digest fingerprint,
                uint64_t replay_ms, struct error *err);

/* Records that the request succeeded, with its reply if that is small enough. */
int claim_settle(struct core *core, struct claim *claim, unsigned status, struct span reply, struct error *err);

/* Frees the key of a request that was refused before it did anything. */
int claim_withdraw(struct core *core, struct claim *claim, struct error *err);

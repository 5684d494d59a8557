/* Who holds which grants, and who was forked from whom. A sandbox's record notes when it lost each secret, and a
 * child's when it branched off, so one write revokes a secret in every descendant. A deleted sandbox stays in the tree
 * for as long as it limits one. */
#pragma once

#include "lib/id.h"
#include "services/credbroker/store.h"

#define LINEAGE_DEPTH_MAX 256

/* Until then no late message can bring a deleted sandbox back, and every broker has heard of its last child. */
#define LINEAGE_GRACE_MS ((uint64_t)3600 * 1000)

/* A sandbox that loses more secrets than this revokes all of its secrets in the lines that branched off before. */
#define LOSSES_MAX 4096

int lineage_set_grants(struct store *store, const Bus__GrantsRequest *request, struct error *err);

/* A sandbox and then its ancestors, nearest first. It is empty for one that never had grants, or is another tenant's.
 * Declare as `CLEANUP(lineage_clear) struct lineage lineage = { 0 };`. */
struct lineage {
    size_t count;
    struct member {
        const char *sandbox_id;
        const Bus__Holder *holder;
        Bus__Record *record;
    } members[LINEAGE_DEPTH_MAX];
};

/* `sandbox_id` must outlast `out`. */
int lineage_read(struct store *store, const char *tenant, const char *sandbox_id, struct lineage *out,
                 struct error *err);
void lineage_clear(struct lineage *lineage);

/* Whether an ancestor lost the secret after the sandbox's line had branched off from it. */
bool lineage_has_revoked(const struct lineage *lineage, const char *secret_id);

/* Removes the sandboxes that were deleted an hour before `now_ms` and limit nobody. */
int lineage_collect(struct store *store, uint64_t now_ms, struct error *err);

/* Who holds which grants, and who was forked from whom. A deleted sandbox stays in the tree for as long as it limits a
 * descendant. The caller holds sql_lock(). */
#pragma once

#include "lib/id.h"
#include "lib/sql.h"
#include "proto/broker.pb-c.h"
#include "services/credbroker/vault.h"

/* Durable once it returns. */
int lineage_set_grants(struct sql *store, const Bus__GrantsRequest *request, struct error *err);

/* The nearest ancestor in the tree, or an empty ID. `sandbox_id` may point into `out`. */
int lineage_parent(struct sql *store, const char *sandbox_id, struct sandbox_id *out, struct error *err);

struct revocations {
    char secret_ids[SECRETS_PER_TENANT_MAX][ID_SIZE];
    size_t count;
};

/* The secrets that the sandbox's policy grants, and that were revoked in an ancestor. */
int lineage_revocations(struct sql *store, const Bus__RevocationsRequest *request, struct revocations *out,
                        struct error *err);

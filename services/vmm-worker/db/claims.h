/* What jobs that are under way have been granted of a quota. A claim counts as far as it exceeds the meter with the
 * same ID, so a thing is counted once while its record takes over from its claim. No claim outlives the worker. */
#pragma once

#include "lib/id.h"
#include "proto/tenant.pb-c.h"
#include "services/vmm-worker/db/db.h"

struct quota_claim {
    const char *tenant;
    const char *job; /* The sandbox whose job makes it. */
    const char *id;
    Bus__Amounts amounts;
};

/* Gives all that the tenant holds here. It first adds the claim, unless that has no ID, and sets `more` to its share.
 */
int db_claim(struct db *db, const struct quota_claim *claim, Bus__Amounts *held, Bus__Amounts *more, struct error *err);

/* Those with that ID or of that job; with NULL, all. */
int db_drop_claims(struct db *db, const char *id, struct error *err);

/* Whether the bus may show this host as holding some of the tenant's quota. The next worker reports on all such
 * tenants, even those of which it has nothing left. */
int db_note_allotted(struct db *db, const char *tenant, bool is_allotted, struct error *err);

/* Steps `tenant`, which starts empty, through those of them that hold nothing here, and so are not among
 * db_next_tenant()'s. Returns 1, 0 at the end, or an error. */
int db_next_allotted(struct db *db, struct tenant_id *tenant, struct error *err);

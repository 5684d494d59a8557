/* Grants that the broker must be told to withdraw if, once an operation has ended, their sandbox does not exist. The
 * end is waited for because an operation that is cut short runs again, and a withdrawal is for good. */
#pragma once

#include "lib/id.h"
#include "services/vmm-worker/db/db.h"

struct withdrawal {
    struct sandbox_id sandbox;
    struct tenant_id tenant;
    uint64_t generation;
};

int db_add_withdrawal(struct db *db, const struct withdrawal *withdrawal, const char *operation_id, struct error *err);

/* The same, within the caller's transaction. */
int db_put_withdrawal(struct db *db, const struct withdrawal *withdrawal, const char *operation_id, struct error *err);

/* Steps `withdrawal`, which starts as zeros, through those that are due, and forgets those that never will be. Returns
 * 1, 0 at the end, or a negative errno. */
int db_next_withdrawal(struct db *db, struct withdrawal *withdrawal, struct error *err);

int db_drop_withdrawal(struct db *db, const struct withdrawal *withdrawal, struct error *err);

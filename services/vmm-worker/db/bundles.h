/* The bundles of sandboxes that this host must drop from the blob store some day. One is `pending` from before its
 * upload begins, `used` while its sandbox's record names it, and then `spent`. */
#pragma once

#include "lib/id.h"
#include "proto/records.pb-c.h"
#include "services/vmm-worker/blob/blob.h"
#include "services/vmm-worker/db/db.h"

struct spent_bundle {
    char name[BLOB_NAME_SIZE];
    struct sandbox_id sandbox_id;
};

int db_begin_bundle(struct db *db, const char *name, const char *sandbox_id, struct error *err);

/* Spends one that is pending, or with NULL all of them. */
int db_abandon_bundle(struct db *db, const char *name, struct error *err);

/* A part of db_apply()'s transaction. What `upload` names, which may be NULL, takes the place of what was used. */
int db_use_bundles(struct db *db, const char *sandbox_id, const Bus__Upload *upload, struct error *err);

/* Replaces `bundle` with the next by name. Returns 1, 0 at the end, or a negative errno. */
int db_next_spent_bundle(struct db *db, struct spent_bundle *bundle, struct error *err);
int db_forget_bundle(struct db *db, const char *name, struct error *err);

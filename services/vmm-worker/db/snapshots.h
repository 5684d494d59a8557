/* The stored snapshots. Deleting one hides it at once; its row goes after its volumes. Results are for message_free(),
 * and an absent snapshot is ERROR_NOT_FOUND. */
#pragma once

#include "lib/id.h"
#include "proto/worker_store.pb-c.h"
#include "services/vmm-worker/db/db.h"

/* These two are parts of db_apply()'s transaction. Adding one to a tier deletes all but that tier's newest. */
int db_add_snapshot(struct db *db, const Bus__StoredSnapshot *stored, unsigned kept_count, struct error *err);
int db_delete_tiered_snapshots(struct db *db, const char *sandbox_id, struct error *err);
int db_delete_tenants_snapshots(struct db *db, const char *tenant, struct error *err);

/* An ID finds any of the tenant's. Otherwise it is the sandbox's newest with that name or label. */
int db_find_snapshot(struct db *db, const char *tenant, const char *sandbox_id, const char *reference,
                     Bus__StoredSnapshot **out, struct error *err);

/* The sandbox's newest in that tier, or with NULL of all. */
int db_get_newest_snapshot(struct db *db, const char *sandbox_id, const char *tier, Bus__StoredSnapshot **out,
                           struct error *err);

int db_count_snapshots(struct db *db, const char *sandbox_id, const char *tier, uint64_t *out, struct error *err);

/* Returns 1 if the ID is in use, by whichever tenant, 0 if not, or a negative errno. */
int db_has_snapshot(struct db *db, const char *id, struct error *err);

/* For a change of its failure_reason. One that has been deleted stays so. */
int db_update_snapshot(struct db *db, const Bus__StoredSnapshot *stored, struct error *err);

int db_delete_snapshot(struct db *db, const char *tenant, const char *id, struct error *err);

/* Returns 1 with the ID of one that is deleted, 0 if there is none, or a negative errno. */
int db_find_deleted_snapshot(struct db *db, struct snapshot_id *out, struct error *err);

/* It spends its bundle. */
int db_forget_snapshot(struct db *db, const char *id, struct error *err);

/* `visit` must not use the database. */
int db_list_snapshots(struct db *db, int (*visit)(void *context, const Bus__StoredSnapshot *stored, struct error *err),
                      void *context, struct error *err);

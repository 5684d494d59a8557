/* The rows of snapshots that are in the blob store. Each one's bundle is kept under its ID (db/bundles.h). */
#pragma once

#include "lib/id.h"
#include "proto/worker_store.pb-c.h"
#include "services/vmm-worker/db/db.h"

/* A part of a transaction, for any snapshot. Its bundle, if it has one, is in use from then on. */
int db_insert_snapshot(struct db *db, const Bus__StoredSnapshot *stored, struct error *err);

/* It becomes a stub, unless it was here already. */
int db_adopt_snapshot(struct db *db, Bus__Snapshot *record, bool is_announced, struct error *err);

/* It leaves KV and the store as they are. */
int db_disown_snapshot(struct db *db, const char *id, struct error *err);

/* These two return 1 with an ID, 0 if there is none, or a negative errno. */
int db_find_archived_snapshot(struct db *db, const char *sandbox_id, struct snapshot_id *out, struct error *err);
int db_query_snapshot_id(struct db *db, const char *text, const struct sql_value *args, struct snapshot_id *out,
                         struct error *err);

/* Runs the statements, which take the ID, and removes its meter, as one transaction. */
int db_remove_snapshot_by(struct db *db, const char *const *texts, size_t count, const char *id, uint64_t at_ms,
                          struct error *err);

#include "services/vmm-worker/snapshot/rows.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/db/meters.h"

int db_insert_snapshot(struct db *db, const Bus__StoredSnapshot *stored, struct error *err)
{
    const Bus__Snapshot *record = stored->record;
    int r = sql_run(db->sql, "INSERT INTO snapshots VALUES (?, ?, ?, ?, ?, ?, 0, ?, ?)",
                    SQL_ARGS(SQL_TEXT(record->id), SQL_TEXT(record->sandbox_id), SQL_TEXT(record->tenant),
                             SQL_TEXT(record->label), SQL_TEXT(record->tier), SQL_TEXT(record->name),
                             SQL_MESSAGE(record), SQL_MESSAGE(stored)),
                    err);
    if (r >= 0)
        r = db_meter_snapshot(db, record, err);
    if (r < 0 || !record->bundle[0])
        return r;
    return sql_run(db->sql, "REPLACE INTO bundles VALUES (?, ?, 'used')",
                   SQL_ARGS(SQL_TEXT(record->bundle), SQL_TEXT(record->id)), err);
}

int db_adopt_snapshot(struct db *db, Bus__Snapshot *record, bool is_announced, struct error *err)
{
    Bus__StoredSnapshot stub = BUS__STORED_SNAPSHOT__INIT;
    stub.record = record;
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    uint64_t is_known = 0;
    int r = sql_begin(db->sql, &transaction, err);
    if (r >= 0)
        r = db_query_number(db, "SELECT count(*) FROM snapshots WHERE id = ?", SQL_ARGS(SQL_TEXT(record->id)),
                            &is_known, err);
    if (r >= 0 && !is_known)
        r = db_insert_snapshot(db, &stub, err);
    if (r >= 0 && is_announced)
        r = sql_run(db->sql,
                    "INSERT INTO outbox (bucket, key, value) SELECT ?2, id, record FROM snapshots"
                    " WHERE id = ?1 AND NOT is_deleted",
                    SQL_ARGS(SQL_TEXT(record->id), SQL_INT(BUCKET_SNAPSHOTS)), err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

int db_remove_snapshot_by(struct db *db, const char *const *texts, size_t count, const char *id, uint64_t at_ms,
                          struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(db->sql, &transaction, err);
    if (r >= 0 && at_ms != METER_UNKNOWN_TIME)
        r = db_bequeath_meter(db, id, at_ms, err);
    if (r >= 0)
        r = db_run_each(db, texts, count, id, err);
    if (r >= 0)
        r = db_remove_meter(db, id, at_ms, err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

int db_disown_snapshot(struct db *db, const char *id, struct error *err)
{
    static const char *const texts[] = { "DELETE FROM snapshots WHERE id = ?",
                                         "DELETE FROM bundles WHERE sandbox_id = ? AND state = 'used'" };
    return db_remove_snapshot_by(db, texts, ARRAY_SIZE(texts), id, METER_UNKNOWN_TIME, err);
}

int db_query_snapshot_id(struct db *db, const char *text, const struct sql_value *args, struct snapshot_id *out,
                         struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = db_query_row(db, text, args, &row, err);
    if (r > 0)
        text_copy(out->text, sizeof(out->text), sql_column_text(row, 0));
    return r;
}

int db_find_archived_snapshot(struct db *db, const char *sandbox_id, struct snapshot_id *out, struct error *err)
{
    return db_query_snapshot_id(db,
                                "SELECT id FROM snapshots JOIN bundles ON bundles.sandbox_id = id"
                                " WHERE snapshots.sandbox_id = ? AND NOT is_deleted AND state = 'used'",
                                SQL_ARGS(SQL_TEXT(sandbox_id)), out, err);
}

#include "services/vmm-worker/db/snapshots.h"

#include "lib/cleanup.h"
#include "lib/message.h"
#include "lib/text.h"
#include "services/vmm-worker/db/copies.h"
#include "services/vmm-worker/snapshot/rows.h"

/* `which` selects IDs. Its arguments start at ?2, after the bucket. */
#define DELETION_OF(which)                                                                                             \
    ((struct deletion){ "INSERT INTO outbox (bucket, key, value) SELECT ?1, id, NULL FROM (" which ")",                \
                        "UPDATE snapshots SET is_deleted = 1 WHERE id IN (" which ")" })

struct deletion {
    const char *tell_kv;
    const char *mark;
};

static int run_deletion(struct db *db, struct deletion deletion, const struct sql_value *args, struct error *err)
{
    int r = sql_run(db->sql, deletion.tell_kv, args, err);
    return r < 0 ? r : sql_run(db->sql, deletion.mark, args, err);
}

int db_add_snapshot(struct db *db, const Bus__StoredSnapshot *stored, unsigned kept_count, struct error *err)
{
    const Bus__Snapshot *record = stored->record;
    /* First, so that KV never shows one too many. */
    int r = !record->tier[0] ? 0
                             : run_deletion(db,
                                            DELETION_OF("SELECT id FROM snapshots WHERE sandbox_id = ?2 AND tier = ?3"
                                                        " AND NOT is_deleted ORDER BY rowid DESC LIMIT -1 OFFSET ?4"),
                                            SQL_ARGS(SQL_INT(BUCKET_SNAPSHOTS), SQL_TEXT(record->sandbox_id),
                                                     SQL_TEXT(record->tier), SQL_INT(kept_count - 1)),
                                            err);
    if (r >= 0)
        r = db_insert_snapshot(db, stored, err);
    return r < 0 ? r : db_queue_copy(db, BUCKET_SNAPSHOTS, record->id, &record->base, err);
}

int db_delete_tiered_snapshots(struct db *db, const char *sandbox_id, struct error *err)
{
    return run_deletion(db, DELETION_OF("SELECT id FROM snapshots WHERE sandbox_id = ?2 AND tier != ''"),
                        SQL_ARGS(SQL_INT(BUCKET_SNAPSHOTS), SQL_TEXT(sandbox_id)), err);
}

int db_delete_tenants_snapshots(struct db *db, const char *tenant, struct error *err)
{
    return run_deletion(db, DELETION_OF("SELECT id FROM snapshots WHERE tenant = ?2"),
                        SQL_ARGS(SQL_INT(BUCKET_SNAPSHOTS), SQL_TEXT(tenant)), err);
}

int db_find_snapshot(struct db *db, const char *tenant, const char *sandbox_id, const char *reference,
                     Bus__StoredSnapshot **out, struct error *err)
{
    struct snapshot_id id;
    bool is_id = snapshot_id_parse(reference, &id) == 0;
    LOCK_SCOPE(sql_lock(db->sql));
    return db_query_message(
        db,
        "SELECT stored FROM snapshots WHERE tenant = ?1 AND NOT is_deleted"
        " AND (id = ?3 OR (sandbox_id = ?2 AND ?4 != '' AND ?4 IN (name, label))) ORDER BY id IS ?3 DESC, rowid DESC",
        SQL_ARGS(SQL_TEXT(tenant), SQL_TEXT(sandbox_id), SQL_TEXT(is_id ? id.text : NULL), SQL_TEXT(reference)),
        &bus__stored_snapshot__descriptor, out, "snapshot", err);
}

int db_get_newest_snapshot(struct db *db, const char *sandbox_id, const char *tier, Bus__StoredSnapshot **out,
                           struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return db_query_message(db,
                            "SELECT stored FROM snapshots WHERE rowid = (SELECT max(rowid) FROM snapshots"
                            " WHERE sandbox_id = ?1 AND tier = coalesce(?2, tier) AND NOT is_deleted)",
                            SQL_ARGS(SQL_TEXT(sandbox_id), SQL_TEXT(tier)), &bus__stored_snapshot__descriptor, out,
                            "snapshot", err);
}

int db_count_snapshots(struct db *db, const char *sandbox_id, const char *tier, uint64_t *out, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return db_query_number(db, "SELECT count(*) FROM snapshots WHERE sandbox_id = ? AND tier = ? AND NOT is_deleted",
                           SQL_ARGS(SQL_TEXT(sandbox_id), SQL_TEXT(tier)), out, err);
}

int db_has_snapshot(struct db *db, const char *id, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    return db_query_row(db, "SELECT 1 FROM snapshots WHERE id = ?", SQL_ARGS(SQL_TEXT(id)), &row, err);
}

int db_update_snapshot(struct db *db, const Bus__StoredSnapshot *stored, struct error *err)
{
    struct copy copy = { .bucket = BUCKET_SNAPSHOTS };
    text_copy(copy.key, sizeof(copy.key), stored->record->id);
    {
        LOCK_SCOPE(sql_lock(db->sql));
        int r = sql_run(db->sql, "UPDATE snapshots SET record = ?, stored = ? WHERE id = ?",
                        SQL_ARGS(SQL_MESSAGE(stored->record), SQL_MESSAGE(stored), SQL_TEXT(copy.key)), err);
        if (r < 0)
            return r;
    }
    return db_requeue_copy(db, &copy, err);
}

int db_delete_snapshot(struct db *db, const char *tenant, const char *id, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    const struct sql_value *args = SQL_ARGS(SQL_INT(BUCKET_SNAPSHOTS), SQL_TEXT(id), SQL_TEXT(tenant));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    uint64_t is_present = 0;
    int r = sql_begin(db->sql, &transaction, err);
    if (r >= 0)
        r = db_query_number(db, "SELECT NOT is_deleted FROM snapshots WHERE id = ?2 AND tenant = ?3", args, &is_present,
                            err);
    if (r >= 0)
        r = run_deletion(db, DELETION_OF("SELECT id FROM snapshots WHERE id = ?2 AND tenant = ?3"), args, err);
    /* KV may have lost an earlier deletion, in a crash of its host. */
    if (r >= 0)
        r = sql_run(db->sql,
                    "INSERT INTO outbox (bucket, key, value) SELECT ?1, ?2, NULL"
                    " WHERE ?2 NOT IN (SELECT id FROM snapshots)",
                    SQL_ARGS(SQL_INT(BUCKET_SNAPSHOTS), SQL_TEXT(id)), err);
    if (r >= 0)
        r = db_commit(db, &transaction, err);
    return r < 0 || is_present ? r : error_refuse(err, ERROR_NOT_FOUND, "no such snapshot");
}

int db_find_deleted_snapshot(struct db *db, struct snapshot_id *out, struct error *err)
{
    return db_query_snapshot_id(db, "SELECT id FROM snapshots WHERE is_deleted", NULL, out, err);
}

int db_forget_snapshot(struct db *db, const char *id, struct error *err)
{
    static const char *const texts[] = {
        "UPDATE bundles SET state = 'spent' WHERE sandbox_id IN (SELECT id FROM snapshots WHERE id = ? AND is_deleted)",
        "DELETE FROM snapshots WHERE id = ? AND is_deleted",
    };
    return db_remove_snapshot_by(db, texts, ARRAY_SIZE(texts), id, clock_unix_ms(), err);
}

int db_list_snapshots(struct db *db, int (*visit)(void *context, const Bus__StoredSnapshot *stored, struct error *err),
                      void *context, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(db->sql, "SELECT stored FROM snapshots WHERE NOT is_deleted", NULL, &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0) {
        CLEANUP(message_freep) Bus__StoredSnapshot *stored = NULL;
        r = sql_column_message(rows, 0, &bus__stored_snapshot__descriptor, &stored, err);
        if (r >= 0)
            r = visit(context, stored, err);
    }
    return r;
}

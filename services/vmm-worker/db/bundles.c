#include "services/vmm-worker/db/bundles.h"

#include "lib/cleanup.h"
#include "lib/text.h"

int db_begin_bundle(struct db *db, const char *name, const char *sandbox_id, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return sql_run(db->sql, "INSERT INTO bundles VALUES (?, ?, 'pending')",
                   SQL_ARGS(SQL_TEXT(name), SQL_TEXT(sandbox_id)), err);
}

int db_abandon_bundle(struct db *db, const char *name, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return sql_run(db->sql, "UPDATE bundles SET state = 'spent' WHERE state = 'pending' AND name = coalesce(?, name)",
                   SQL_ARGS(SQL_TEXT(name)), err);
}

int db_use_bundles(struct db *db, const char *sandbox_id, const Bus__Upload *upload, struct error *err)
{
    int r = sql_run(db->sql, "UPDATE bundles SET state = 'spent' WHERE sandbox_id = ? AND state = 'used'",
                    SQL_ARGS(SQL_TEXT(sandbox_id)), err);
    if (r < 0 || !upload)
        return r;
    return sql_run(db->sql, "INSERT OR REPLACE INTO bundles VALUES (?2, ?1, 'used'), (?3, ?1, 'used')",
                   SQL_ARGS(SQL_TEXT(sandbox_id), SQL_TEXT(upload->volumes), SQL_TEXT(upload->rows)), err);
}

int db_next_spent_bundle(struct db *db, struct spent_bundle *bundle, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = db_query_row(db, "SELECT name, sandbox_id FROM bundles WHERE state = 'spent' AND name > ? ORDER BY name",
                         SQL_ARGS(SQL_TEXT(bundle->name)), &row, err);
    if (r > 0) {
        text_copy(bundle->name, sizeof(bundle->name), sql_column_text(row, 0));
        text_copy(bundle->sandbox_id.text, ID_SIZE, sql_column_text(row, 1));
    }
    return r;
}

int db_forget_bundle(struct db *db, const char *name, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return sql_run(db->sql, "DELETE FROM bundles WHERE name = ? AND state = 'spent'", SQL_ARGS(SQL_TEXT(name)), err);
}

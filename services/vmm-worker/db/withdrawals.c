#include "services/vmm-worker/db/withdrawals.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#define HAS_ENDED "NOT EXISTS (SELECT 1 FROM operations WHERE id = operation_id AND ended_at_ms IS NULL)"

int db_put_withdrawal(struct db *db, const struct withdrawal *withdrawal, const char *operation_id, struct error *err)
{
    return sql_run(db->sql, "REPLACE INTO withdrawals VALUES (?, ?, ?, ?)",
                   SQL_ARGS(SQL_TEXT(withdrawal->sandbox.text), SQL_TEXT(withdrawal->tenant.text),
                            SQL_INT(withdrawal->generation), SQL_TEXT(operation_id)),
                   err);
}

int db_add_withdrawal(struct db *db, const struct withdrawal *withdrawal, const char *operation_id, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(db->sql, &transaction, err);
    if (r >= 0)
        r = db_put_withdrawal(db, withdrawal, operation_id, err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

int db_next_withdrawal(struct db *db, struct withdrawal *withdrawal, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    int r = sql_run(db->sql,
                    "DELETE FROM withdrawals WHERE " HAS_ENDED
                    " AND EXISTS (SELECT 1 FROM sandboxes WHERE id = withdrawals.sandbox_id)",
                    NULL, err);
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    if (r >= 0)
        r = db_query_row(db,
                         "SELECT sandbox_id, tenant, generation FROM withdrawals WHERE sandbox_id > ? AND " HAS_ENDED
                         " ORDER BY sandbox_id",
                         SQL_ARGS(SQL_TEXT(withdrawal->sandbox.text)), &row, err);
    if (r > 0) {
        text_copy(withdrawal->sandbox.text, ID_SIZE, sql_column_text(row, 0));
        text_copy(withdrawal->tenant.text, ID_SIZE, sql_column_text(row, 1));
        withdrawal->generation = (uint64_t)sqlite3_column_int64(row, 2);
    }
    return r;
}

int db_drop_withdrawal(struct db *db, const struct withdrawal *withdrawal, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return sql_run(db->sql, "DELETE FROM withdrawals WHERE sandbox_id = ?",
                   SQL_ARGS(SQL_TEXT(withdrawal->sandbox.text)), err);
}

#include "services/vmm-worker/db/withdrawals.h"

#include "lib/cleanup.h"

int db_add_withdrawal(struct db *db, const Bus__GrantsRequest *request, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return sql_run(db->sql, "REPLACE INTO withdrawals VALUES (?, ?)",
                   SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_MESSAGE(request)), err);
}

int db_get_withdrawal(struct db *db, Bus__GrantsRequest **out, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = db_query_row(db, "SELECT request FROM withdrawals LIMIT 1", NULL, &row, err);
    if (r <= 0)
        return r;
    r = sql_column_message(row, 0, &bus__grants_request__descriptor, out, err);
    return r < 0 ? r : 1;
}

int db_drop_withdrawal(struct db *db, const char *sandbox_id, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return sql_run(db->sql, "DELETE FROM withdrawals WHERE sandbox_id = ?", SQL_ARGS(SQL_TEXT(sandbox_id)), err);
}

#include "services/vmm-worker/db/claims.h"

#include "lib/account.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define EXCESS(column) "max(claims." column " - coalesce(meters." column ", 0), 0)"

static int held_read(struct db *db, const char *tenant, Bus__Amounts *out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = db_query_row(db,
                         "SELECT sum(sandboxes), sum(vcpu), sum(memory_mib), sum(storage_mib) FROM ("
                         " SELECT sandboxes, vcpu, memory_mib, storage_mib FROM totals WHERE tenant = ?1 UNION ALL"
                         " SELECT " EXCESS("sandboxes") ", " EXCESS("vcpu") ", " EXCESS("memory_mib") ", " EXCESS(
                             "storage_mib") " FROM claims LEFT JOIN meters USING (id) WHERE claims.tenant = ?1)",
                         SQL_ARGS(SQL_TEXT(tenant)), &row, err);
    bus__amounts__init(out);
    for (size_t i = 0; r > 0 && i < AMOUNT_COUNT; i++)
        amount_set(out, i, (uint64_t)sqlite3_column_int64(row, (int)i));
    return r < 0 ? r : 0;
}

int db_claim(struct db *db, const struct quota_claim *claim, Bus__Amounts *held, Bus__Amounts *more, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    const Bus__Amounts *amounts = &claim->amounts;
    bus__amounts__init(more);
    int r = held_read(db, claim->tenant, held, err);
    if (r < 0 || !claim->id)
        return r;
    Bus__Amounts before = *held;
    r = sql_run(db->sql, "INSERT OR IGNORE INTO claims VALUES (?, ?, ?, ?, ?, ?, ?)",
                SQL_ARGS(SQL_TEXT(claim->id), SQL_TEXT(claim->job), SQL_TEXT(claim->tenant),
                         SQL_INT(amounts->sandboxes), SQL_INT(amounts->vcpu), SQL_INT(amounts->memory_mib),
                         SQL_INT(amounts->storage_mib)),
                err);
    if (r >= 0)
        r = held_read(db, claim->tenant, held, err);
    for (size_t i = 0; r >= 0 && i < AMOUNT_COUNT; i++)
        amount_set(more, i, amount_get(held, i) - amount_get(&before, i));
    return r;
}

int db_drop_claims(struct db *db, const char *id, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return sql_run(db->sql, "DELETE FROM claims WHERE ?1 IS NULL OR ?1 IN (id, job)", SQL_ARGS(SQL_TEXT(id)), err);
}

int db_note_allotted(struct db *db, const char *tenant, bool is_allotted, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return sql_run(db->sql,
                   is_allotted ? "INSERT OR IGNORE INTO allotted VALUES (?)" : "DELETE FROM allotted WHERE tenant = ?",
                   SQL_ARGS(SQL_TEXT(tenant)), err);
}

int db_next_allotted(struct db *db, struct tenant_id *tenant, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = db_query_row(db,
                         "SELECT tenant FROM allotted WHERE tenant > ? AND tenant NOT IN (SELECT tenant FROM totals)"
                         " ORDER BY tenant",
                         SQL_ARGS(SQL_TEXT(tenant->text)), &row, err);
    if (r > 0)
        text_copy(tenant->text, ID_SIZE, sql_column_text(row, 0));
    return r;
}

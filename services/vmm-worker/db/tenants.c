#include "services/vmm-worker/db/tenants.h"

#include "lib/cleanup.h"
#include "lib/message.h"
#include "services/vmm-worker/db/snapshots.h"

#include <inttypes.h>
#include <string.h>

#define IDS_PAGE_MAX 1000
#define OF_TENANTS_LOGS " WHERE sandbox_id IN (SELECT sandbox_id FROM audit_logs WHERE tenant = ?)"

int db_list_audit_logs(struct db *db, const Bus__TenantRequest *request, Bus__SandboxIds **out, struct error *err)
{
    CLEANUP(message_freep) Bus__SandboxIds *page = db_new_message(&bus__sandbox_ids__descriptor);
    if (!page || !(page->ids = calloc(IDS_PAGE_MAX, sizeof(*page->ids))))
        return error_no_memory(err);
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(db->sql, "SELECT sandbox_id FROM audit_logs WHERE tenant = ? AND sandbox_id > ? ORDER BY 1",
                      SQL_ARGS(SQL_TEXT(request->tenant), SQL_TEXT(request->after_id)), &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0 && page->n_ids < IDS_PAGE_MAX) {
        if (!(page->ids[page->n_ids] = strdup(sql_column_text(rows, 0))))
            return error_no_memory(err);
        page->n_ids++;
    }
    if (r < 0)
        return r;
    page->more = r > 0;
    *out = TAKE(page);
    return 0;
}

int db_erase_tenant(struct db *db, const char *tenant, struct error *err)
{
    static const char *const deletions[] = {
        "DELETE FROM audit_rows" OF_TENANTS_LOGS,
        "DELETE FROM sealed_rows" OF_TENANTS_LOGS,
        "DELETE FROM audit_logs WHERE tenant = ?",
        "DELETE FROM operations WHERE tenant = ?",
    };
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    uint64_t count = 0;
    int r =
        db_query_number(db, "SELECT count(*) FROM sandboxes WHERE tenant = ?", SQL_ARGS(SQL_TEXT(tenant)), &count, err);
    if (r >= 0 && count > 0)
        return error_refuse(err, ERROR_CONFLICT, "it still has %" PRIu64 " of the tenant's sandboxes", count);
    if (r >= 0)
        r = sql_begin(db->sql, &transaction, err);
    if (r >= 0)
        r = db_run_each(db, deletions, ARRAY_SIZE(deletions), tenant, err);
    if (r >= 0)
        r = db_delete_tenants_snapshots(db, tenant, err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

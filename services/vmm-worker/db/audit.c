#include "services/vmm-worker/db/audit.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/message.h"
#include "lib/text.h"

#include <string.h>

int db_get_seal(struct db *db, const char *sandbox_id, char **out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r =
        db_query_row(db, "SELECT seal FROM audit_logs WHERE sandbox_id = ?", SQL_ARGS(SQL_TEXT(sandbox_id)), &row, err);
    if (r <= 0)
        return r < 0 ? r : error_refuse(err, ERROR_NOT_FOUND, "no such sandbox");
    const char *seal = sql_column_text(row, 0);
    *out = seal[0] ? strdup(seal) : NULL;
    return seal[0] && !*out ? error_no_memory(err) : 0;
}

int db_put_seal(struct db *db, const char *sandbox_id, const char *seal, struct error *err)
{
    return sql_run(db->sql, "UPDATE audit_logs SET seal = ? WHERE sandbox_id = ?",
                   SQL_ARGS(SQL_TEXT(seal), SQL_TEXT(sandbox_id)), err);
}

int db_add_audit_log(struct db *db, const char *sandbox_id, const char *like_sandbox_id, struct error *err)
{
    return sql_run(db->sql,
                   "INSERT OR IGNORE INTO audit_logs SELECT ?, tenant, NULL FROM audit_logs WHERE sandbox_id = ?",
                   SQL_ARGS(SQL_TEXT(sandbox_id), SQL_TEXT(like_sandbox_id)), err);
}

int db_has_audit_row(struct db *db, const char *sandbox_id, const char *once, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    return db_query_row(db, "SELECT 1 FROM audit_rows WHERE sandbox_id = ? AND once = ?",
                        SQL_ARGS(SQL_TEXT(sandbox_id), SQL_TEXT(once)), &row, err);
}

/* It replaces, so that a log that was tampered with still takes new records. */
int db_add_audit_row(struct db *db, const char *sandbox_id, const struct audit_row *row, struct error *err)
{
    return sql_run(db->sql, "INSERT OR REPLACE INTO audit_rows VALUES (?, ?, ?, ?, ?, ?, ?)",
                   SQL_ARGS(SQL_TEXT(sandbox_id), SQL_INT(row->seq), SQL_INT(clock_unix_ms()), SQL_TEXT(row->kind),
                            SQL_TEXT(row->verdict), SQL_TEXT(row->once), SQL_TEXT(row->json)),
                   err);
}

int db_remove_audit_rows(struct db *db, const char *sandbox_id, uint64_t before_seq, struct error *err)
{
    return sql_run(db->sql, "DELETE FROM audit_rows WHERE sandbox_id = ? AND seq < ?",
                   SQL_ARGS(SQL_TEXT(sandbox_id), SQL_INT(before_seq)), err);
}

int db_find_old_audit_rows(struct db *db, uint64_t stored_by_ms, struct sandbox_id *sandbox_id, uint64_t *last_seq,
                           struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = db_query_row(db,
                         "SELECT sandbox_id, seq FROM audit_rows WHERE stored_at_ms <= ?"
                         " ORDER BY stored_at_ms DESC LIMIT 1",
                         SQL_ARGS(SQL_INT(stored_by_ms)), &row, err);
    if (r < 0)
        return r;
    *last_seq = r ? (uint64_t)sqlite3_column_int64(row, 1) : 0;
    if (r)
        text_copy(sandbox_id->text, ID_SIZE, sql_column_text(row, 0));
    return 0;
}

int db_prune_audit_logs(struct db *db, uint64_t *oldest_ms, struct error *err)
{
    /* A delete writes its own record after the sandbox has gone. */
    int r = sql_run(db->sql,
                    "DELETE FROM audit_logs WHERE sandbox_id NOT IN (SELECT id FROM sandboxes)"
                    " AND NOT EXISTS (SELECT 1 FROM operations"
                    "  WHERE sandbox_id = audit_logs.sandbox_id AND ended_at_ms IS NULL)"
                    " AND NOT EXISTS (SELECT 1 FROM audit_rows WHERE sandbox_id = audit_logs.sandbox_id)",
                    NULL, err);
    return r < 0 ? r : db_query_number(db, "SELECT min(stored_at_ms) FROM audit_rows", NULL, oldest_ms, err);
}

static int read_head(struct db *db, const Bus__AuditRequest *request, Bus__AuditPage *page, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = db_query_row(db,
                         "SELECT seal, ?1 NOT IN (SELECT id FROM sandboxes),"
                         " (SELECT max(seq) FROM audit_rows WHERE sandbox_id = ?1)"
                         " FROM audit_logs WHERE sandbox_id = ?1 AND tenant = ?2",
                         SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_TEXT(request->tenant)), &row, err);
    if (r <= 0)
        return r < 0 ? r : error_refuse(err, ERROR_NOT_FOUND, "no such sandbox");
    page->seal = strdup(sql_column_text(row, 0));
    page->finished = sqlite3_column_int(row, 1);
    page->last_seq = (uint64_t)sqlite3_column_int64(row, 2);
    return page->seal ? 0 : error_no_memory(err);
}

int db_list_audit(struct db *db, const Bus__AuditRequest *request, Bus__AuditPage **out, struct error *err)
{
    size_t limit = request->limit && request->limit < AUDIT_PAGE_MAX ? request->limit : AUDIT_PAGE_MAX;
    uint64_t seq = request->after < INT64_MAX ? request->after : INT64_MAX;
    CLEANUP(message_freep) Bus__AuditPage *page = db_new_message(&bus__audit_page__descriptor);
    if (!page || !(page->records = calloc(limit, sizeof(*page->records))))
        return error_no_memory(err);

    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = read_head(db, request, page, err);
    if (r >= 0)
        r = sql_query(
            db->sql,
            "SELECT seq, json FROM audit_rows WHERE sandbox_id = ? AND seq > ? AND ? IN ('', kind)"
            " AND ? IN ('', verdict) ORDER BY seq",
            SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_INT(seq), SQL_TEXT(request->kind), SQL_TEXT(request->verdict)),
            &rows, err);
    size_t size_bytes = 0;
    while (r >= 0 && (r = sql_next(rows, err)) > 0 && page->n_records < limit && size_bytes < DB_PAGE_MAX_BYTES) {
        const char *json = strdup(sql_column_text(rows, 1));
        if (!json)
            return error_no_memory(err);
        page->records[page->n_records++] = json;
        size_bytes += strlen(json);
        seq = (uint64_t)sqlite3_column_int64(rows, 0);
    }
    if (r < 0)
        return r;
    page->more = r > 0;
    page->finished = page->finished && !page->more;
    if (page->more || page->last_seq < seq)
        page->last_seq = seq;
    *out = TAKE(page);
    return 0;
}

#include "services/vmm-worker/db/sessions.h"

#include "lib/cleanup.h"
#include "services/vmm-worker/db/copies.h"

#include <string.h>

#define SELECT_SESSIONS                                                                                                \
    "SELECT record, state, attach_count, updated_at_ms, token_expires_at_ms, token_hash FROM sessions"

static void apply_columns(sqlite3_stmt *row, Bus__Session *session)
{
    int attach_count = sqlite3_column_int(row, 2);
    session->state = sqlite3_column_int(row, 1);
    session->reconnect_count = attach_count > 1 ? (uint32_t)attach_count - 1 : 0;
    session->updated_at_ms = (uint64_t)sqlite3_column_int64(row, 3);
    session->token_expires_at_ms = (uint64_t)sqlite3_column_int64(row, 4);
}

void stored_session_clear(struct stored_session *stored)
{
    message_freep(&stored->session);
}

static int make_room(struct db *db, const char *sandbox_id, size_t size_bytes, struct error *err)
{
    for (;;) {
        uint64_t is_full;
        int r = db_query_number(
            db, "SELECT count(*) >= ? OR total(size_bytes) > ? FROM sessions WHERE sandbox_id = ?",
            SQL_ARGS(SQL_INT(SESSIONS_MAX), SQL_INT(SESSIONS_MAX_BYTES - size_bytes), SQL_TEXT(sandbox_id)), &is_full,
            err);
        if (r < 0 || !is_full)
            return r;

        uint64_t oldest;
        r = db_query_number(
            db,
            /* Nothing tells us the end of a command that nobody streams. It can still be read as a process. */
            "SELECT rowid FROM sessions WHERE sandbox_id = ?1 AND (state IN (?2, ?3) OR expires_at_ms <= ?4"
            " OR (state = ?5 AND kind = ?6 AND attach_count = 0 AND token_expires_at_ms <= ?4))"
            " ORDER BY created_at_ms LIMIT 1",
            SQL_ARGS(SQL_TEXT(sandbox_id), SQL_INT(BUS__SESSION__STATE__CLOSED), SQL_INT(BUS__SESSION__STATE__REVOKED),
                     SQL_INT(clock_unix_ms()), SQL_INT(BUS__SESSION__STATE__OPEN),
                     SQL_INT(BUS__SESSION__KIND__PROCESS)),
            &oldest, err);
        if (r < 0)
            return r;
        if (!oldest)
            return error_refuse(
                err, ERROR_QUOTA,
                "a sandbox can have %d sessions that have not ended, with %zu MiB of commands: revoke some",
                SESSIONS_MAX, SESSIONS_MAX_BYTES >> 20);
        r = sql_run(db->sql, "DELETE FROM sessions WHERE rowid = ?", SQL_ARGS(SQL_INT(oldest)), err);
        if (r < 0)
            return r;
    }
}

int db_add_session(struct db *db, const struct stored_session *stored, struct error *err)
{
    const Bus__Session *session = stored->session;
    size_t size_bytes = bus__session__get_packed_size(session);
    Bus__SessionLocator locator = BUS__SESSION_LOCATOR__INIT;
    locator.format = RECORD_FORMAT;
    locator.tenant = session->tenant;
    locator.sandbox_id = session->sandbox_id;

    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(db->sql, &transaction, err);
    if (r >= 0)
        r = make_room(db, session->sandbox_id, size_bytes, err);
    if (r >= 0)
        r = sql_run(db->sql, "INSERT INTO sessions VALUES (?, ?, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?)",
                    SQL_ARGS(SQL_TEXT(session->id), SQL_TEXT(session->sandbox_id), SQL_INT(session->kind),
                             SQL_INT(session->state), SQL_INT(session->created_at_ms), SQL_INT(session->updated_at_ms),
                             SQL_INT(session->expires_at_ms), SQL_INT(session->token_expires_at_ms),
                             SQL_BLOB(stored->token_hash, DIGEST_BYTES), SQL_INT(size_bytes), SQL_MESSAGE(&locator),
                             SQL_MESSAGE(session)),
                    err);
    if (r >= 0)
        r = db_queue_copy(db, BUCKET_SESSIONS, session->id, &locator.base, err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

int db_update_session(struct db *db, const struct stored_session *stored, struct error *err)
{
    const Bus__Session *session = stored->session;
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(db->sql, &transaction, err);
    if (r >= 0)
        r = sql_run(db->sql,
                    "UPDATE sessions SET state = ?, attach_count = ?, updated_at_ms = ?, token_expires_at_ms = ?,"
                    " token_hash = ? WHERE id = ?",
                    SQL_ARGS(SQL_INT(session->state), SQL_INT(stored->attach_count), SQL_INT(session->updated_at_ms),
                             SQL_INT(session->token_expires_at_ms), SQL_BLOB(stored->token_hash, DIGEST_BYTES),
                             SQL_TEXT(session->id)),
                    err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

int db_get_session(struct db *db, const char *sandbox_id, const char *id, struct stored_session *out, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = sql_query(db->sql, SELECT_SESSIONS " WHERE id = ? AND sandbox_id = ? AND expires_at_ms > ?",
                      SQL_ARGS(SQL_TEXT(id), SQL_TEXT(sandbox_id), SQL_INT(clock_unix_ms())), &row, err);
    if (r >= 0)
        r = sql_next(row, err);
    if (r < 0)
        return r;
    if (r == 0)
        return error_refuse(err, ERROR_NOT_FOUND, "no such session");
    if (sqlite3_column_bytes(row, 5) != DIGEST_BYTES)
        return error_set(err, -EBADMSG, "the stored session is damaged");

    r = sql_column_message(row, 0, &bus__session__descriptor, &out->session, err);
    if (r < 0)
        return r;
    apply_columns(row, out->session);
    out->attach_count = (uint32_t)sqlite3_column_int(row, 2);
    memcpy(out->token_hash, sqlite3_column_blob(row, 5), DIGEST_BYTES);
    return 0;
}

static uint32_t kinds_mask(const Bus__SessionListRequest *request)
{
    uint32_t mask = request->n_kinds ? 0 : UINT32_MAX;
    for (size_t i = 0; i < request->n_kinds; i++)
        if ((unsigned)request->kinds[i] < 32)
            mask |= 1U << request->kinds[i];
    return mask;
}

int db_list_sessions(struct db *db, const Bus__SessionListRequest *request, Bus__Sessions **out, struct error *err)
{
    CLEANUP(message_freep) Bus__Sessions *page = db_new_message(&bus__sessions__descriptor);
    if (!page)
        return error_no_memory(err);
    size_t limit = request->limit && request->limit < SESSIONS_PAGE_MAX ? request->limit : SESSIONS_PAGE_MAX;
    uint64_t before_ms = request->before_created_at_ms ? request->before_created_at_ms : INT64_MAX;

    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(db->sql,
                      SELECT_SESSIONS " WHERE sandbox_id = ? AND (created_at_ms, id) < (?, ?) AND (1 << kind) & ?"
                                      " AND expires_at_ms > ? ORDER BY created_at_ms DESC, id DESC",
                      SQL_ARGS(SQL_TEXT(request->target->sandbox_id), SQL_INT(before_ms), SQL_TEXT(request->before_id),
                               SQL_INT(kinds_mask(request)), SQL_INT(clock_unix_ms())),
                      &rows, err);
    size_t size_bytes = 0;
    while (r >= 0 && (r = sql_next(rows, err)) > 0 && page->n_sessions < limit && size_bytes < DB_PAGE_MAX_BYTES) {
        r = db_append_message(rows, 0, &bus__session__descriptor, &page->sessions, &page->n_sessions, err);
        if (r < 0)
            return r;
        Bus__Session *session = page->sessions[page->n_sessions - 1];
        apply_columns(rows, session);
        message_free(TAKE(session->command));
        size_bytes += bus__session__get_packed_size(session);
    }
    if (r < 0)
        return r;
    page->more = r > 0;
    *out = TAKE(page);
    return 0;
}

int db_list_revoked(struct db *db, int (*visit)(void *context, const char *sandbox_id, const char *id), void *context,
                    struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(db->sql, "SELECT sandbox_id, id FROM sessions WHERE state = ? ORDER BY updated_at_ms",
                      SQL_ARGS(SQL_INT(BUS__SESSION__STATE__REVOKED)), &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0)
        if (visit(context, sql_column_text(rows, 0), sql_column_text(rows, 1)) < 0)
            return error_no_memory(err);
    return r;
}

int db_close_sessions(struct db *db, const char *sandbox_id, struct error *err)
{
    /* A port's session holds nothing in the guest, and serves again after a start. */
    return sql_run(db->sql,
                   "UPDATE sessions SET state = ?, updated_at_ms = ? WHERE sandbox_id = ? AND state = ? AND kind != ?",
                   SQL_ARGS(SQL_INT(BUS__SESSION__STATE__CLOSED), SQL_INT(clock_unix_ms()), SQL_TEXT(sandbox_id),
                            SQL_INT(BUS__SESSION__STATE__OPEN), SQL_INT(BUS__SESSION__KIND__PORT)),
                   err);
}

int db_prune_sessions(struct db *db, uint64_t *next_ms, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    int r = sql_run(db->sql, "DELETE FROM sessions WHERE expires_at_ms <= ?", SQL_ARGS(SQL_INT(clock_unix_ms())), err);
    return r < 0 ? r : db_query_number(db, "SELECT min(expires_at_ms) FROM sessions", NULL, next_ms, err);
}

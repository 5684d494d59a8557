#include "services/vmm-worker/db/history.h"

#include "lib/cleanup.h"
#include "services/vmm-worker/db/copies.h"

bool db_operation_has_ended(const Bus__Operation *operation)
{
    return operation->state == BUS__OPERATION__STATE__SUCCEEDED || operation->state == BUS__OPERATION__STATE__FAILED;
}

static int add_event(struct db *db, const Bus__Operation *operation, Bus__Event__Kind kind, struct error *err)
{
    Bus__Event event = BUS__EVENT__INIT;
    event.kind = kind;
    event.created_at_ms = clock_unix_ms();
    event.operation = (Bus__Operation *)operation;

    /* The sandbox's counter outlasts pruning, and the events outlast the sandbox. */
    int r = db_query_number(db,
                            "SELECT 1 + coalesce((SELECT last_event FROM sandboxes WHERE id = ?1),"
                            " (SELECT max(sequence) FROM events WHERE sandbox_id = ?1), 0)",
                            SQL_ARGS(SQL_TEXT(operation->sandbox_id)), &event.sequence, err);
    if (r >= 0)
        r = sql_run(db->sql, "UPDATE sandboxes SET last_event = ? WHERE id = ?",
                    SQL_ARGS(SQL_INT(event.sequence), SQL_TEXT(operation->sandbox_id)), err);
    if (r < 0)
        return r;
    return sql_run(db->sql, "INSERT INTO events VALUES (?, ?, ?, ?)",
                   SQL_ARGS(SQL_TEXT(operation->sandbox_id), SQL_INT(event.sequence), SQL_TEXT(operation->id),
                            SQL_MESSAGE(&event)),
                   err);
}

static int insert_operation(struct db *db, const Bus__Operation *operation, const ProtobufCMessage *request,
                            struct error *err)
{
    return sql_run(db->sql, "INSERT INTO operations (id, sandbox_id, tenant, record, request) VALUES (?, ?, ?, ?, ?)",
                   SQL_ARGS(SQL_TEXT(operation->id), SQL_TEXT(operation->sandbox_id), SQL_TEXT(operation->tenant),
                            SQL_MESSAGE(operation), db_message_or_null(request)),
                   err);
}

static int end_operation(struct db *db, const Bus__Operation *operation, struct error *err)
{
    int r =
        sql_run(db->sql, "UPDATE operations SET record = ?, ended_at_ms = ?, request = NULL WHERE id = ?",
                SQL_ARGS(SQL_MESSAGE(operation), SQL_INT(operation->completed_at_ms), SQL_TEXT(operation->id)), err);
    if (r < 0)
        return r;
    return sql_run(db->sql,
                   "DELETE FROM operations WHERE rowid IN (SELECT rowid FROM operations"
                   " WHERE sandbox_id = ? AND ended_at_ms NOT NULL ORDER BY ended_at_ms DESC, rowid DESC"
                   " LIMIT -1 OFFSET ?)",
                   SQL_ARGS(SQL_TEXT(operation->sandbox_id), SQL_INT(ENDED_OPERATIONS_MAX)), err);
}

int db_put_operation(struct db *db, const Bus__Operation *operation, Bus__Event__Kind kind,
                     const ProtobufCMessage *request, struct error *err)
{
    int r;
    if (kind == BUS__EVENT__KIND__CREATED)
        r = insert_operation(db, operation, request, err);
    else if (db_operation_has_ended(operation))
        r = end_operation(db, operation, err);
    else
        r = sql_run(db->sql, "UPDATE operations SET record = ? WHERE id = ?",
                    SQL_ARGS(SQL_MESSAGE(operation), SQL_TEXT(operation->id)), err);
    if (r >= 0)
        r = add_event(db, operation, kind, err);
    return r < 0 ? r : db_queue_copy(db, BUCKET_OPERATIONS, operation->id, &operation->base, err);
}

int db_get_operation(struct db *db, const char *tenant, const char *id, Bus__Operation **out, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return db_query_message(db, "SELECT record FROM operations WHERE id = ? AND tenant = ?",
                            SQL_ARGS(SQL_TEXT(id), SQL_TEXT(tenant)), &bus__operation__descriptor, out, "operation",
                            err);
}

int db_get_request(struct db *db, const char *operation_id, const ProtobufCMessageDescriptor *type, void *out,
                   struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return db_query_message(db, "SELECT request FROM operations WHERE id = ?", SQL_ARGS(SQL_TEXT(operation_id)), type,
                            out, "operation", err);
}

int db_list_unended(struct db *db, int (*visit)(void *context, const Bus__Operation *operation, struct error *err),
                    void *context, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r =
        sql_query(db->sql, "SELECT record FROM operations WHERE ended_at_ms IS NULL ORDER BY rowid", NULL, &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0) {
        CLEANUP(message_freep) Bus__Operation *operation = NULL;
        r = sql_column_message(rows, 0, &bus__operation__descriptor, &operation, err);
        if (r >= 0)
            r = visit(context, operation, err);
    }
    return r;
}

/* Sets `finished` to whether nothing can add an event any more. */
static int find_event_source(struct db *db, const Bus__EventsRequest *request, bool *finished, struct error *err)
{
    enum { UNKNOWN, FINISHED, LIVE };
    uint64_t source;
    int r = db_query_number(db,
                            "SELECT max(status) FROM ("
                            " SELECT iif(ended_at_ms IS NULL, ?5, ?4) AS status FROM operations"
                            "  WHERE sandbox_id = ?1 AND tenant = ?2 AND ?3 IN ('', id)"
                            " UNION ALL SELECT ?5 FROM sandboxes WHERE id = ?1 AND tenant = ?2 AND ?3 = '')",
                            SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_TEXT(request->tenant),
                                     SQL_TEXT(request->operation_id), SQL_INT(FINISHED), SQL_INT(LIVE)),
                            &source, err);
    if (r < 0)
        return r;
    if (source == UNKNOWN)
        return error_refuse(err, ERROR_NOT_FOUND, "no such %s", request->operation_id[0] ? "operation" : "sandbox");
    *finished = source == FINISHED;
    return 0;
}

int db_list_events(struct db *db, const Bus__EventsRequest *request, Bus__Events **out, struct error *err)
{
    CLEANUP(message_freep) Bus__Events *page = db_new_message(&bus__events__descriptor);
    if (!page)
        return error_no_memory(err);
    size_t limit = request->limit && request->limit < EVENTS_PAGE_MAX ? request->limit : EVENTS_PAGE_MAX;
    uint64_t after = request->after < INT64_MAX ? request->after : INT64_MAX;

    LOCK_SCOPE(sql_lock(db->sql));
    bool finished;
    int r = find_event_source(db, request, &finished, err);
    if (r < 0)
        return r;

    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    r = sql_query(db->sql,
                  "SELECT event FROM events WHERE sandbox_id = ? AND sequence > ? AND ? IN ('', operation_id)"
                  " ORDER BY sequence",
                  SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_INT(after), SQL_TEXT(request->operation_id)), &rows, err);
    size_t size_bytes = 0;
    while (r >= 0 && (r = sql_next(rows, err)) > 0 && page->n_events < limit && size_bytes < DB_PAGE_MAX_BYTES) {
        size_bytes += (size_t)sqlite3_column_bytes(rows, 0);
        r = db_append_message(rows, 0, &bus__event__descriptor, &page->events, &page->n_events, err);
    }
    if (r < 0)
        return r;
    page->finished = finished && r == 0;
    *out = TAKE(page);
    return 0;
}

int db_prune_history(struct db *db, uint64_t ended_by_ms, uint64_t *oldest_ms, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    int r = sql_run(db->sql, "DELETE FROM operations WHERE ended_at_ms <= ?", SQL_ARGS(SQL_INT(ended_by_ms)), err);
    return r < 0 ? r : db_query_number(db, "SELECT min(ended_at_ms) FROM operations", NULL, oldest_ms, err);
}

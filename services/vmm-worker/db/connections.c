#include "services/vmm-worker/db/connections.h"

#include "lib/cleanup.h"
#include "lib/message.h"

#include <sys/param.h>

int db_add_connections(struct db *db, const char *sandbox_id, Bus__Connection *const *connections, size_t count,
                       uint64_t kept_count, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(db->sql, &transaction, err);
    for (size_t i = 0; r >= 0 && i < count; i++) {
        const Bus__Connection *each = connections[i];
        r = sql_run(db->sql,
                    "INSERT INTO connections SELECT ?, ?, ?, ?, ?, ?, tenant, sandbox_id FROM audit_logs"
                    " WHERE sandbox_id = ?",
                    SQL_ARGS(SQL_INT(each->time_ms), SQL_INT(each->source_port), SQL_INT(each->address),
                             SQL_INT(each->port), SQL_INT(each->source_address), SQL_TEXT(each->name),
                             SQL_TEXT(sandbox_id)),
                    err);
    }
    if (r >= 0)
        r = sql_run(db->sql, "DELETE FROM connections WHERE rowid <= (SELECT max(rowid) FROM connections) - ?",
                    SQL_ARGS(SQL_INT(kept_count)), err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

static int connection_append(Bus__Connections *found, sqlite3_stmt *row, struct error *err)
{
    Bus__Connection connection = BUS__CONNECTION__INIT;
    connection.time_ms = (uint64_t)sqlite3_column_int64(row, 0);
    connection.source_port = (uint32_t)sqlite3_column_int64(row, 1);
    connection.address = (uint32_t)sqlite3_column_int64(row, 2);
    connection.port = (uint32_t)sqlite3_column_int64(row, 3);
    connection.source_address = (uint32_t)sqlite3_column_int64(row, 4);
    connection.name = sql_column_text(row, 5);
    connection.tenant = sql_column_text(row, 6);
    connection.sandbox_id = sql_column_text(row, 7);
    if (!(found->connections[found->n_connections] = message_copy(&connection.base)))
        return error_no_memory(err);
    found->n_connections++;
    return 0;
}

int db_trace_connections(struct db *db, const Bus__TraceRequest *request, Bus__Connections **out, struct error *err)
{
    const Bus__Connection *like = request->like ? request->like : &(Bus__Connection)BUS__CONNECTION__INIT;
    size_t limit = MIN(MAX(request->limit, 1), TRACE_PAGE_MAX + 1);
    CLEANUP(message_freep) Bus__Connections *found = db_new_message(&bus__connections__descriptor);
    if (!found || !(found->connections = calloc(limit, sizeof(void *))))
        return error_no_memory(err);

    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r =
        sql_query(db->sql,
                  "SELECT * FROM connections WHERE time_ms BETWEEN ? AND ? AND ? IN (0, source_port)"
                  " AND ? IN (0, address) AND ? IN (0, port) AND ? IN (0, source_address)"
                  " ORDER BY time_ms DESC LIMIT ?",
                  SQL_ARGS(SQL_INT(request->from_ms), SQL_INT(request->to_ms), SQL_INT(like->source_port),
                           SQL_INT(like->address), SQL_INT(like->port), SQL_INT(like->source_address), SQL_INT(limit)),
                  &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0)
        r = connection_append(found, rows, err);
    if (r >= 0)
        *out = TAKE(found);
    return r;
}

int db_prune_connections(struct db *db, uint64_t made_by_ms, uint64_t *oldest_ms, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    int r = sql_run(db->sql, "DELETE FROM connections WHERE time_ms <= ?", SQL_ARGS(SQL_INT(made_by_ms)), err);
    return r < 0 ? r : db_query_number(db, "SELECT min(time_ms) FROM connections", NULL, oldest_ms, err);
}

#include "services/vmm-worker/db/dossier.h"

#include "lib/cleanup.h"
#include "lib/message.h"

#include <string.h>

#define COLUMNS_MAX 12

/* More than a lost host can have added, so that no event's number is used twice. */
#define REWOUND_EVENTS_SKIPPED 1000000

/* ?1 is the sandbox's ID. A change to these columns needs a new DOSSIER_FORMAT. */
#define TABLE(name, count, columns, marks)                                                                             \
    {                                                                                                                  \
        name, count, "SELECT " columns " FROM " name " WHERE sandbox_id = ?1",                                         \
            "INSERT INTO " name " (sandbox_id, " columns ") VALUES (?, " marks ")",                                    \
            "DELETE FROM " name " WHERE sandbox_id = ?1"                                                               \
    }

static const struct table {
    const char *name;
    size_t column_count;
    const char *select, *insert, *delete;
} tables[] = {
    TABLE("environments", 1, "variables", "?"),
    /* The order of the rows is that of acceptance. */
    { "operations", 5,
      "SELECT id, tenant, ended_at_ms, record, request FROM operations WHERE sandbox_id = ? ORDER BY rowid",
      "INSERT INTO operations (sandbox_id, id, tenant, ended_at_ms, record, request) VALUES (?, ?, ?, ?, ?, ?)",
      "DELETE FROM operations WHERE sandbox_id = ?" },
    TABLE("events", 3, "sequence, operation_id, event", "?, ?, ?"),
    TABLE("audit_rows", 6, "seq, stored_at_ms, kind, verdict, once, json", "?, ?, ?, ?, ?, ?"),
    TABLE("sealed_rows", 2, "id, sealed", "?, ?"),
    TABLE("sessions", 12,
          "id, kind, state, attach_count, created_at_ms, updated_at_ms, expires_at_ms, token_expires_at_ms, "
          "token_hash, size_bytes, locator, record",
          "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?"),
};

/* For message_free(), or NULL. */
static Bus__StoredCell *cell_of(sqlite3_stmt *row, int column)
{
    CLEANUP(message_freep) Bus__StoredCell *cell = db_new_message(&bus__stored_cell__descriptor);
    int type = sqlite3_column_type(row, column);
    if (!cell || type == SQLITE_NULL)
        return TAKE(cell);
    if (type == SQLITE_INTEGER) {
        cell->value_case = BUS__STORED_CELL__VALUE_NUMBER;
        cell->number = sqlite3_column_int64(row, column);
        return TAKE(cell);
    }
    const void *bytes = sqlite3_column_blob(row, column);
    size_t size = (size_t)sqlite3_column_bytes(row, column);
    void *copy = calloc(1, size + 1);
    if (!copy)
        return NULL;
    if (bytes)
        memcpy(copy, bytes, size);
    cell->value_case = type == SQLITE_TEXT ? BUS__STORED_CELL__VALUE_TEXT : BUS__STORED_CELL__VALUE_BLOB;
    if (type == SQLITE_TEXT)
        cell->text = copy;
    else
        cell->blob = (ProtobufCBinaryData){ size, copy };
    return TAKE(cell);
}

static int append_row(sqlite3_stmt *row, size_t column_count, Bus__StoredTable *out, size_t *size_bytes,
                      struct error *err)
{
    /* The array doubles whenever the number of rows reaches a power of two. */
    size_t row_count = out->n_cells / column_count;
    if ((row_count & (row_count - 1)) == 0) {
        Bus__StoredCell **cells = reallocarray(out->cells, 2 * out->n_cells + column_count, sizeof(Bus__StoredCell *));
        if (!cells)
            return error_no_memory(err);
        out->cells = cells;
    }
    for (size_t i = 0; i < column_count; i++) {
        Bus__StoredCell *cell = cell_of(row, (int)i);
        if (!cell)
            return error_no_memory(err);
        out->cells[out->n_cells++] = cell;
        *size_bytes += bus__stored_cell__get_packed_size(cell);
    }
    if (*size_bytes > DOSSIER_MAX_BYTES)
        return error_refuse(err, ERROR_TOO_LARGE, "its audit log and sessions are over %zu MiB",
                            DOSSIER_MAX_BYTES >> 20);
    return 0;
}

static int export_table(struct db *db, const struct table *table, Bus__Dossier *dossier, size_t *size_bytes,
                        struct error *err)
{
    Bus__StoredTable *out = db_new_message(&bus__stored_table__descriptor);
    if (!out)
        return error_no_memory(err);
    dossier->tables[dossier->n_tables++] = out;
    if (!(out->name = strdup(table->name)))
        return error_no_memory(err);

    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(db->sql, table->select, SQL_ARGS(SQL_TEXT(dossier->sandbox_id)), &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0)
        r = append_row(rows, table->column_count, out, size_bytes, err);
    return r;
}

static int export_head(struct db *db, Bus__Dossier *dossier, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = db_query_row(db,
                         "SELECT last_event, seal, networks.record FROM sandboxes, audit_logs, networks"
                         " WHERE id = ?1 AND audit_logs.sandbox_id = ?1 AND networks.sandbox_id = ?1",
                         SQL_ARGS(SQL_TEXT(dossier->sandbox_id)), &row, err);
    if (r <= 0)
        return r < 0 ? r : error_refuse(err, ERROR_NOT_FOUND, "no such sandbox");
    dossier->last_event = (uint64_t)sqlite3_column_int64(row, 0);
    if (!(dossier->audit_seal = strdup(sql_column_text(row, 1))))
        return error_no_memory(err);
    return sql_column_message(row, 2, &bus__stored_network__descriptor, &dossier->network, err);
}

int db_export_dossier(struct db *db, const char *sandbox_id, bool has_sessions, Bus__Dossier **out, struct error *err)
{
    CLEANUP(message_freep) Bus__Dossier *dossier = db_new_message(&bus__dossier__descriptor);
    if (!dossier || !(dossier->sandbox_id = strdup(sandbox_id)) ||
        !(dossier->tables = calloc(ARRAY_SIZE(tables), sizeof(Bus__StoredTable *))))
        return error_no_memory(err);
    dossier->format = DOSSIER_FORMAT;

    LOCK_SCOPE(sql_lock(db->sql));
    size_t size_bytes = 0;
    int r = export_head(db, dossier, err);
    for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(tables); i++)
        if (has_sessions || strcmp(tables[i].name, "sessions") != 0)
            r = export_table(db, &tables[i], dossier, &size_bytes, err);
    if (r >= 0)
        *out = TAKE(dossier);
    return r;
}

static struct sql_value value_of(const Bus__StoredCell *cell)
{
    switch (cell->value_case) {
    case BUS__STORED_CELL__VALUE_NUMBER:
        return (struct sql_value)SQL_INT(cell->number);
    case BUS__STORED_CELL__VALUE_TEXT:
        return (struct sql_value)SQL_TEXT(cell->text);
    case BUS__STORED_CELL__VALUE_BLOB:
        /* With no address, an empty one would be NULL. */
        return (struct sql_value)SQL_BLOB(cell->blob.len ? cell->blob.data : (const uint8_t *)"", cell->blob.len);
    default:
        return (struct sql_value)SQL_TEXT(NULL);
    }
}

static int import_table(struct db *db, const char *sandbox_id, const Bus__StoredTable *stored, struct error *err)
{
    const struct table *table = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        if (strcmp(tables[i].name, stored->name) == 0)
            table = &tables[i];
    if (!table || stored->n_cells % table->column_count != 0)
        return error_refuse(err, ERROR_PRECONDITION, "its uploaded rows are damaged");

    int r = 0;
    for (size_t at = 0; r >= 0 && at < stored->n_cells; at += table->column_count) {
        struct sql_value values[1 + COLUMNS_MAX + 1] = { SQL_TEXT(sandbox_id) };
        for (size_t i = 0; i < table->column_count; i++)
            values[1 + i] = value_of(stored->cells[at + i]);
        r = sql_run(db->sql, table->insert, values, err);
    }
    return r;
}

int db_import_dossier(struct db *db, const Bus__Dossier *dossier, bool is_rewound, struct error *err)
{
    static const char *const rewinding[] = {
        "DELETE FROM sessions WHERE sandbox_id = ?",
        "DELETE FROM operations WHERE sandbox_id = ? AND ended_at_ms IS NULL",
    };
    const char *id = dossier->sandbox_id;
    int r = db_clear_dossier(db, id, err);
    for (size_t i = 0; r >= 0 && i < dossier->n_tables; i++)
        r = import_table(db, id, dossier->tables[i], err);
    if (r >= 0 && is_rewound)
        r = db_run_each(db, rewinding, ARRAY_SIZE(rewinding), id, err);
    if (r >= 0)
        r = sql_run(db->sql, "UPDATE sandboxes SET last_event = ? WHERE id = ?",
                    SQL_ARGS(SQL_INT(dossier->last_event + (is_rewound ? REWOUND_EVENTS_SKIPPED : 0)), SQL_TEXT(id)),
                    err);
    if (r < 0)
        return r;
    return sql_run(db->sql, "INSERT INTO audit_logs SELECT id, tenant, nullif(?, '') FROM sandboxes WHERE id = ?",
                   SQL_ARGS(SQL_TEXT(dossier->audit_seal), SQL_TEXT(id)), err);
}

int db_clear_dossier(struct db *db, const char *sandbox_id, struct error *err)
{
    int r = sql_run(db->sql, "DELETE FROM audit_logs WHERE sandbox_id = ?", SQL_ARGS(SQL_TEXT(sandbox_id)), err);
    for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(tables); i++)
        r = db_run_each(db, &tables[i].delete, 1, sandbox_id, err);
    return r;
}

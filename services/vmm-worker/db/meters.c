#include "services/vmm-worker/db/meters.h"

#include "lib/account.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>
#include <sys/param.h>

#define LEVELS "sandboxes, vcpu, memory_mib, storage_mib, running_vcpu"
#define LEVEL_ARGS(levels)                                                                                             \
    SQL_INT((levels).sandboxes), SQL_INT((levels).vcpu), SQL_INT((levels).memory_mib), SQL_INT((levels).storage_mib),  \
        SQL_INT((levels).running_vcpu)

struct levels {
    int64_t sandboxes, vcpu, memory_mib, storage_mib, running_vcpu;
};

struct meter {
    struct tenant_id tenant;
    struct levels levels;
};

static struct levels levels_of(sqlite3_stmt *row)
{
    return (struct levels){ sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2),
                            sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4) };
}

static int usage_add(struct db *db, const char *tenant, uint64_t hour, struct levels levels, int64_t span_ms,
                     uint64_t sent_bytes, struct error *err)
{
    return sql_run(db->sql,
                   "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, 1) ON CONFLICT DO UPDATE SET"
                   " vcpu_ms = vcpu_ms + ?3, memory_mib_ms = memory_mib_ms + ?4, storage_mib_ms = storage_mib_ms + ?5,"
                   " sent_bytes = sent_bytes + ?6, is_due = 1",
                   SQL_ARGS(SQL_TEXT(tenant), SQL_INT(hour), SQL_INT(levels.running_vcpu * span_ms),
                            SQL_INT(levels.memory_mib * span_ms), SQL_INT(levels.storage_mib * span_ms),
                            SQL_INT(sent_bytes)),
                   err);
}

/* While the clock is behind what has been counted, nothing more is. */
static int accrue(struct db *db, const char *tenant, uint64_t at_ms, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = db_query_row(db, "SELECT " LEVELS ", since_ms FROM totals WHERE tenant = ? AND since_ms < ?",
                         SQL_ARGS(SQL_TEXT(tenant), SQL_INT(at_ms)), &row, err);
    if (r <= 0)
        return r;
    struct levels levels = levels_of(row);
    uint64_t from_ms = (uint64_t)sqlite3_column_int64(row, 5);
    sql_releasep(&row);

    for (uint64_t to_ms; r >= 0 && from_ms < at_ms; from_ms = to_ms) {
        to_ms = MIN(at_ms, (from_ms / HOUR_MS + 1) * HOUR_MS);
        r = usage_add(db, tenant, from_ms / HOUR_MS, levels, (int64_t)(to_ms - from_ms), 0, err);
    }
    return r < 0 ? r
                 : sql_run(db->sql, "UPDATE totals SET since_ms = ? WHERE tenant = ?",
                           SQL_ARGS(SQL_INT(at_ms), SQL_TEXT(tenant)), err);
}

/* `out` is all zeros if there is none. */
static int meter_read(struct db *db, const char *id, struct meter *out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = db_query_row(db, "SELECT " LEVELS ", tenant FROM meters WHERE id = ?", SQL_ARGS(SQL_TEXT(id)), &row, err);
    *out = (struct meter){ 0 };
    if (r > 0) {
        out->levels = levels_of(row);
        text_copy(out->tenant.text, ID_SIZE, sql_column_text(row, 5));
    }
    return MIN(r, 0);
}

static int meter_change(struct db *db, const char *id, const char *tenant, struct levels from, struct levels to,
                        uint64_t at_ms, struct error *err)
{
    if (memcmp(&from, &to, sizeof(to)) == 0)
        return 0;
    struct levels gain = { to.sandboxes - from.sandboxes, to.vcpu - from.vcpu, to.memory_mib - from.memory_mib,
                           to.storage_mib - from.storage_mib, to.running_vcpu - from.running_vcpu };
    int r = accrue(db, tenant, at_ms, err);
    if (r >= 0)
        r = sql_run(db->sql,
                    "INSERT INTO totals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET"
                    " sandboxes = sandboxes + ?2, vcpu = vcpu + ?3, memory_mib = memory_mib + ?4,"
                    " storage_mib = storage_mib + ?5, running_vcpu = running_vcpu + ?6",
                    SQL_ARGS(SQL_TEXT(tenant), LEVEL_ARGS(gain), SQL_INT(at_ms)), err);
    if (r < 0)
        return r;
    if (to.sandboxes || to.storage_mib)
        return sql_run(db->sql, "REPLACE INTO meters VALUES (?, ?, ?, ?, ?, ?, ?)",
                       SQL_ARGS(SQL_TEXT(id), SQL_TEXT(tenant), LEVEL_ARGS(to)), err);
    r = sql_run(db->sql, "DELETE FROM meters WHERE id = ?", SQL_ARGS(SQL_TEXT(id)), err);
    return r < 0 ? r
                 : sql_run(db->sql, "DELETE FROM totals WHERE tenant = ? AND sandboxes = 0 AND storage_mib = 0",
                           SQL_ARGS(SQL_TEXT(tenant)), err);
}

int db_meter_sandbox(struct db *db, const Bus__Sandbox *record, uint64_t at_ms, struct error *err)
{
    struct meter meter;
    int r = meter_read(db, record->id, &meter, err);
    const Bus__Resources *size = record->resources;
    if (r < 0 || !size)
        return r;
    struct levels next = meter.levels;
    switch (record->state) {
    case BUS__SANDBOX__STATE__RUNNING:
        next = (struct levels){ .vcpu = size->vcpu, .memory_mib = size->memory_mib, .running_vcpu = size->vcpu };
        break;
    case BUS__SANDBOX__STATE__PAUSED:
        next = (struct levels){ .vcpu = size->vcpu, .memory_mib = size->memory_mib };
        break;
    case BUS__SANDBOX__STATE__SUSPENDED:
    case BUS__SANDBOX__STATE__STOPPED:
    case BUS__SANDBOX__STATE__FAILED:
        next = (struct levels){ 0 };
        break;
    default:
        break;
    }
    next.sandboxes = 1;
    next.storage_mib = size->disk_mib;
    return meter_change(db, record->id, record->tenant, meter.levels, next, at_ms, err);
}

int db_meter_snapshot(struct db *db, const Bus__Snapshot *record, struct error *err)
{
    struct levels levels = { .storage_mib = (int64_t)howmany(record->size_bytes, 1 << 20) };
    return meter_change(db, record->id, record->tenant, (struct levels){ 0 }, levels, clock_unix_ms(), err);
}

int db_remove_meter(struct db *db, const char *id, uint64_t at_ms, struct error *err)
{
    struct meter meter;
    int r = meter_read(db, id, &meter, err);
    return r < 0 ? r : meter_change(db, id, meter.tenant.text, meter.levels, (struct levels){ 0 }, at_ms, err);
}

int db_bequeath_meter(struct db *db, const char *snapshot_id, uint64_t at_ms, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r =
        db_query_row(db,
                     "SELECT heir.record FROM snapshots gone JOIN snapshots heir USING (sandbox_id) WHERE gone.id = ?"
                     " AND heir.rowid > gone.rowid AND heir.tier = '' AND NOT heir.is_deleted ORDER BY heir.rowid",
                     SQL_ARGS(SQL_TEXT(snapshot_id)), &row, err);
    if (r <= 0)
        return r;
    const uint8_t *packed = sqlite3_column_blob(row, 0);
    CLEANUP(message_freep)
    Bus__Snapshot *heir = bus__snapshot__unpack(NULL, (size_t)sqlite3_column_bytes(row, 0), packed);
    sql_releasep(&row);
    struct meter gone, own;
    if (!heir || !heir->resources)
        return 0;
    if ((r = meter_read(db, snapshot_id, &gone, err)) < 0 || (r = meter_read(db, heir->id, &own, err)) < 0)
        return r;
    int64_t whole_mib = (int64_t)heir->resources->disk_mib + heir->resources->memory_mib;
    struct levels next = { .storage_mib = MIN(own.levels.storage_mib + gone.levels.storage_mib, whole_mib) };
    return meter_change(db, heir->id, heir->tenant, own.levels, next, at_ms, err);
}

int db_stop_meter(struct db *db, const char *sandbox_id, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    struct meter meter;
    int r = sql_begin(db->sql, &transaction, err);
    if (r < 0 || (r = meter_read(db, sandbox_id, &meter, err)) < 0)
        return r;
    struct levels still = { meter.levels.sandboxes, .storage_mib = meter.levels.storage_mib };
    r = meter_change(db, sandbox_id, meter.tenant.text, meter.levels, still, METER_UNKNOWN_TIME, err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

static int next_tenant(struct db *db, struct tenant_id *tenant, bool *has_vms, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *row = NULL;
    int r = db_query_row(db, "SELECT tenant, memory_mib > 0 FROM totals WHERE tenant > ? ORDER BY tenant",
                         SQL_ARGS(SQL_TEXT(tenant->text)), &row, err);
    if (r > 0) {
        text_copy(tenant->text, ID_SIZE, sql_column_text(row, 0));
        *has_vms = sqlite3_column_int(row, 1);
    }
    return r;
}

int db_next_tenant(struct db *db, struct tenant_id *tenant, bool *has_vms, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return next_tenant(db, tenant, has_vms, err);
}

int db_accrue_usage(struct db *db, uint64_t at_ms, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    struct tenant_id tenant = { "" };
    int r = sql_begin(db->sql, &transaction, err);
    while (r >= 0 && (r = next_tenant(db, &tenant, &(bool){ false }, err)) > 0)
        r = accrue(db, tenant.text, at_ms, err);
    if (r >= 0)
        r = sql_run(db->sql, "DELETE FROM usage WHERE hour < ? - 24 * ?",
                    SQL_ARGS(SQL_INT(at_ms / HOUR_MS), SQL_INT(USAGE_KEPT_DAYS)), err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

int db_meter_tap(struct db *db, const struct tap_reading *reading, struct error *err)
{
    const struct sql_value *key = SQL_ARGS(SQL_TEXT(reading->sandbox_id), SQL_TEXT(reading->name));
    LOCK_SCOPE(sql_lock(db->sql));
    uint64_t seen_bytes = 0;
    int r = db_query_number(db, "SELECT sent_bytes FROM taps WHERE sandbox_id = ? AND name = ?", key, &seen_bytes, err);
    if (r < 0 || (reading->sent_bytes <= seen_bytes && (!reading->is_last || seen_bytes == 0)))
        return r;

    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    r = sql_begin(db->sql, &transaction, err);
    if (r >= 0 && reading->sent_bytes > seen_bytes)
        r = usage_add(db, reading->tenant, clock_unix_ms() / HOUR_MS, (struct levels){ 0 }, 0,
                      reading->sent_bytes - seen_bytes, err);
    if (r >= 0 && reading->is_last)
        r = sql_run(db->sql, "DELETE FROM taps WHERE sandbox_id = ? AND name = ?", key, err);
    else if (r >= 0)
        r = sql_run(db->sql, "REPLACE INTO taps VALUES (?, ?, ?)",
                    SQL_ARGS(SQL_TEXT(reading->sandbox_id), SQL_TEXT(reading->name), SQL_INT(reading->sent_bytes)),
                    err);
    return r < 0 ? r : db_commit(db, &transaction, err);
}

static int row_append(Bus__MeterRequest *request, sqlite3_stmt *rows, struct error *err)
{
    Bus__Usage usage = BUS__USAGE__INIT;
    usage.vcpu_ms = (uint64_t)sqlite3_column_int64(rows, 2);
    usage.memory_mib_ms = (uint64_t)sqlite3_column_int64(rows, 3);
    usage.storage_mib_ms = (uint64_t)sqlite3_column_int64(rows, 4);
    usage.sent_bytes = (uint64_t)sqlite3_column_int64(rows, 5);
    Bus__MeterRequest__Row row = BUS__METER_REQUEST__ROW__INIT;
    row.tenant = sql_column_text(rows, 0);
    row.hour = (uint64_t)sqlite3_column_int64(rows, 1);
    row.usage = &usage;
    if (!(request->rows[request->n_rows] = message_copy(&row.base)))
        return error_no_memory(err);
    request->n_rows++;
    return 0;
}

int db_read_due_usage(struct db *db, Bus__MeterRequest **out, struct error *err)
{
    CLEANUP(message_freep) Bus__MeterRequest *request = db_new_message(&bus__meter_request__descriptor);
    if (!request || !(request->rows = calloc(USAGE_ROWS_MAX, sizeof(void *))))
        return error_no_memory(err);
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = db_query_number(db, "SELECT id FROM ledger", NULL, &request->ledger, err);
    if (r >= 0)
        r = sql_query(db->sql, "SELECT * FROM usage WHERE is_due ORDER BY hour DESC LIMIT ?",
                      SQL_ARGS(SQL_INT(USAGE_ROWS_MAX)), &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0)
        r = row_append(request, rows, err);
    if (r >= 0)
        *out = TAKE(request);
    return r;
}

int db_clear_due_usage(struct db *db, const Bus__MeterRequest *published, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    int r = 0;
    for (size_t i = 0; r >= 0 && i < published->n_rows; i++) {
        const Bus__MeterRequest__Row *row = published->rows[i];
        r = sql_run(db->sql,
                    "UPDATE usage SET is_due = 0 WHERE (tenant, hour, vcpu_ms, memory_mib_ms, storage_mib_ms,"
                    " sent_bytes) = (?, ?, ?, ?, ?, ?)",
                    SQL_ARGS(SQL_TEXT(row->tenant), SQL_INT(row->hour), SQL_INT(row->usage->vcpu_ms),
                             SQL_INT(row->usage->memory_mib_ms), SQL_INT(row->usage->storage_mib_ms),
                             SQL_INT(row->usage->sent_bytes)),
                    err);
    }
    return r;
}

int db_requeue_usage(struct db *db, uint64_t first_hour, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return sql_run(db->sql, "UPDATE usage SET is_due = 1 WHERE hour >= ?", SQL_ARGS(SQL_INT(first_hour)), err);
}

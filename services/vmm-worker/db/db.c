#include "services/vmm-worker/db/db.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <limits.h>

/* About a quarter of the pages at which SQLite checkpoints by itself. */
#define FOLD_COMMITS 32

static const char *const migrations[] = {
    "CREATE TABLE sandboxes ("
    "  id TEXT PRIMARY KEY, tenant TEXT NOT NULL, last_event INTEGER NOT NULL DEFAULT 0,"
    "  record BLOB NOT NULL, facts BLOB, owner BLOB NOT NULL);"
    /* Apart, so that a change of state does not rewrite up to 64 KiB. */
    "CREATE TABLE environments (sandbox_id TEXT PRIMARY KEY, variables BLOB NOT NULL);"

    /* The rowid is the order of acceptance. ended_at_ms is NULL until then. */
    "CREATE TABLE operations ("
    "  id TEXT NOT NULL UNIQUE, sandbox_id TEXT NOT NULL, tenant TEXT NOT NULL, ended_at_ms INTEGER,"
    "  record BLOB NOT NULL, request BLOB);"
    "CREATE INDEX operations_by_sandbox ON operations (sandbox_id, ended_at_ms);"
    "CREATE TABLE events ("
    "  sandbox_id TEXT NOT NULL, sequence INTEGER NOT NULL, operation_id TEXT NOT NULL, event BLOB NOT NULL,"
    "  PRIMARY KEY (sandbox_id, sequence)) WITHOUT ROWID;"
    "CREATE TRIGGER operation_pruned AFTER DELETE ON operations BEGIN"
    "  DELETE FROM events WHERE sandbox_id = old.sandbox_id AND operation_id = old.id; END;"

    /* What changes has columns of its own, which override the record's fields. */
    "CREATE TABLE sessions ("
    "  id TEXT PRIMARY KEY, sandbox_id TEXT NOT NULL, kind INTEGER NOT NULL, state INTEGER NOT NULL,"
    "  attach_count INTEGER NOT NULL DEFAULT 0, created_at_ms INTEGER NOT NULL, updated_at_ms INTEGER NOT NULL,"
    "  expires_at_ms INTEGER NOT NULL, token_expires_at_ms INTEGER NOT NULL, token_hash BLOB NOT NULL,"
    "  size_bytes INTEGER NOT NULL, locator BLOB NOT NULL, record BLOB NOT NULL);"
    "CREATE INDEX sessions_by_sandbox ON sessions (sandbox_id, created_at_ms, id, size_bytes);"

    /* What KV has yet to be told: only the latest for each key. A NULL value is a deletion. */
    "CREATE TABLE outbox ("
    "  sequence INTEGER PRIMARY KEY AUTOINCREMENT, bucket INTEGER NOT NULL, key TEXT NOT NULL, value BLOB,"
    "  UNIQUE (bucket, key) ON CONFLICT REPLACE);",

    "CREATE TABLE networks (sandbox_id TEXT PRIMARY KEY, record BLOB NOT NULL);"
    "CREATE TABLE audit_logs (sandbox_id TEXT PRIMARY KEY, tenant TEXT NOT NULL, seal TEXT);"
    "CREATE TABLE audit_rows ("
    "  sandbox_id TEXT NOT NULL, seq INTEGER NOT NULL, stored_at_ms INTEGER NOT NULL, kind TEXT NOT NULL,"
    "  verdict TEXT, once TEXT, json TEXT NOT NULL, PRIMARY KEY (sandbox_id, seq));"
    "CREATE INDEX audit_rows_by_once ON audit_rows (sandbox_id, once) WHERE once NOT NULL;"
    "CREATE INDEX audit_rows_by_time ON audit_rows (stored_at_ms);"
    /* Sandboxes from before have the closed policy at revision 1, and no certificate authority. */
    "INSERT INTO networks SELECT id, x'0a040a001801' FROM sandboxes;"
    "INSERT INTO audit_logs SELECT id, tenant, NULL FROM sandboxes;",

    /* The rowid is the order in which they were taken. One that is deleted stays until its volumes are gone. */
    "CREATE TABLE snapshots ("
    "  id TEXT NOT NULL UNIQUE, sandbox_id TEXT NOT NULL, tenant TEXT NOT NULL, label TEXT NOT NULL,"
    "  tier TEXT NOT NULL, name TEXT NOT NULL, is_deleted INTEGER NOT NULL DEFAULT 0, record BLOB NOT NULL,"
    "  stored BLOB NOT NULL);"
    "CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, tier);"
    "CREATE INDEX snapshots_deleted ON snapshots (id) WHERE is_deleted;",

    /* db/bundles.h and db/sealed.h describe these. */
    "CREATE TABLE bundles (name TEXT PRIMARY KEY, sandbox_id TEXT NOT NULL, state TEXT NOT NULL);"
    "CREATE INDEX bundles_by_sandbox ON bundles (sandbox_id);"
    "CREATE INDEX bundles_spent ON bundles (name) WHERE state = 'spent';"
    "CREATE TABLE sealed_rows ("
    "  sandbox_id TEXT NOT NULL, id TEXT NOT NULL, sealed BLOB NOT NULL, PRIMARY KEY (sandbox_id, id));",

    /* db/meters.h, db/claims.h and db/connections.h describe these. */
    "CREATE TABLE meters ("
    "  id TEXT PRIMARY KEY, tenant TEXT NOT NULL, sandboxes INTEGER NOT NULL, vcpu INTEGER NOT NULL,"
    "  memory_mib INTEGER NOT NULL, storage_mib INTEGER NOT NULL, running_vcpu INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE totals ("
    "  tenant TEXT PRIMARY KEY, sandboxes INTEGER NOT NULL, vcpu INTEGER NOT NULL, memory_mib INTEGER NOT NULL,"
    "  storage_mib INTEGER NOT NULL, running_vcpu INTEGER NOT NULL, since_ms INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE usage ("
    "  tenant TEXT NOT NULL, hour INTEGER NOT NULL, vcpu_ms INTEGER NOT NULL, memory_mib_ms INTEGER NOT NULL,"
    "  storage_mib_ms INTEGER NOT NULL, sent_bytes INTEGER NOT NULL, is_due INTEGER NOT NULL,"
    "  PRIMARY KEY (hour, tenant)) WITHOUT ROWID;"
    "CREATE INDEX usage_due ON usage (hour, tenant) WHERE is_due;"
    "CREATE TABLE taps (sandbox_id TEXT, name TEXT, sent_bytes INTEGER NOT NULL, PRIMARY KEY (sandbox_id, name));"
    "CREATE TABLE ledger (id INTEGER NOT NULL);"
    "INSERT INTO ledger VALUES (random());"
    "CREATE TABLE claims ("
    "  id TEXT PRIMARY KEY, job TEXT NOT NULL, tenant TEXT NOT NULL, sandboxes INTEGER NOT NULL,"
    "  vcpu INTEGER NOT NULL, memory_mib INTEGER NOT NULL, storage_mib INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE allotted (tenant TEXT PRIMARY KEY) WITHOUT ROWID;"
    "CREATE TABLE connections ("
    "  time_ms INTEGER NOT NULL, source_port INTEGER NOT NULL, address INTEGER NOT NULL, port INTEGER NOT NULL,"
    "  source_address INTEGER NOT NULL, name TEXT NOT NULL, tenant TEXT NOT NULL, sandbox_id TEXT NOT NULL,"
    "  UNIQUE (time_ms, source_port, address, port) ON CONFLICT IGNORE);"
    "CREATE INDEX audit_logs_by_tenant ON audit_logs (tenant, sandbox_id);",

    /* db/withdrawals.h describes this. */
    "CREATE TABLE withdrawals ("
    "  sandbox_id TEXT PRIMARY KEY, tenant TEXT NOT NULL, generation INTEGER NOT NULL,"
    "  operation_id TEXT NOT NULL);",
};

/* With NORMAL, SQLite syncs the log only around checkpoints; FULL adds just the sync that db_sync() makes. */
static int defer_syncs(struct db *db, const char *path, struct error *err)
{
    char log_path[PATH_MAX];
    if (text_format(log_path, sizeof(log_path), "%s-wal", path) < 0)
        return error_set(err, -ENAMETOOLONG, "worker.state_dir is too long");
    db->log_fd = open(log_path, O_RDONLY | O_CLOEXEC);
    if (db->log_fd < 0)
        return error_errno(err, -errno, "cannot open %s", log_path);
    return sql_run(db->sql, "PRAGMA synchronous = NORMAL", NULL, err);
}

int db_open(const char *directory, struct db **out, struct error *err)
{
    int r = fs_make_directories(directory, 0700);
    if (r < 0)
        return error_errno(err, r, "cannot make %s", directory);
    char path[PATH_MAX];
    if (text_format(path, sizeof(path), "%s/worker.db", directory) < 0)
        return error_set(err, -ENAMETOOLONG, "worker.state_dir is too long");

    CLEANUP(db_freep) struct db *db = malloc(sizeof(*db));
    if (!db)
        return error_no_memory(err);
    /* The last worker may have left commits that it never synced. */
    *db = (struct db){ .log_fd = -1, .commit_count = 1 };

    r = sql_open(path, migrations, ARRAY_SIZE(migrations), &db->sql, err);
    if (r >= 0)
        r = defer_syncs(db, path, err);
    /* FAST would leave a sealed sandbox's clear rows in freed pages. */
    if (r >= 0)
        r = sql_run(db->sql, "PRAGMA secure_delete = ON", NULL, err);
    if (r < 0)
        return r;
    *out = TAKE(db);
    return 0;
}

void db_freep(struct db **db)
{
    if (!*db)
        return;
    sql_freep(&(*db)->sql);
    closep(&(*db)->log_fd);
    free(TAKE(*db));
}

int db_commit(struct db *db, struct sql **transaction, struct error *err)
{
    int r = sql_commit(transaction, err);
    if (r >= 0)
        db->commit_count++;
    return r;
}

int db_sync(struct db *db, struct error *err)
{
    uint64_t count = db->commit_count;
    if (db->synced_count == count)
        return 0;
    if (fdatasync(db->log_fd) < 0)
        return error_errno(err, -errno, "cannot sync the database");
    /* A slower thread may put back an older count, which costs one more sync. */
    db->synced_count = count;
    return 0;
}

int db_fold_log(struct db *db, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    if (db->commit_count - db->folded_count < FOLD_COMMITS)
        return 0;
    db->folded_count = db->commit_count;
    return sql_run(db->sql, "PRAGMA wal_checkpoint(PASSIVE)", NULL, err);
}

int db_run_each(struct db *db, const char *const *texts, size_t count, const char *sandbox_id, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = sql_run(db->sql, texts[i], SQL_ARGS(SQL_TEXT(sandbox_id)), err);
    return r;
}

int db_query_row(struct db *db, const char *text, const struct sql_value *args, sqlite3_stmt **rows, struct error *err)
{
    int r = sql_query(db->sql, text, args, rows, err);
    return r < 0 ? r : sql_next(*rows, err);
}

int db_query_message(struct db *db, const char *text, const struct sql_value *args,
                     const ProtobufCMessageDescriptor *type, void *out, const char *what, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = db_query_row(db, text, args, &rows, err);
    if (r == 0)
        return error_refuse(err, ERROR_NOT_FOUND, "no such %s", what);
    return r < 0 ? r : sql_column_message(rows, 0, type, out, err);
}

int db_query_number(struct db *db, const char *text, const struct sql_value *args, uint64_t *out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = db_query_row(db, text, args, &rows, err);
    if (r < 0)
        return r;
    *out = r ? (uint64_t)sqlite3_column_int64(rows, 0) : 0;
    return 0;
}

int db_append_message(sqlite3_stmt *rows, int column, const ProtobufCMessageDescriptor *type, void *array,
                      size_t *count, struct error *err)
{
    void ***items = array;
    void **grown = reallocarray(*items, *count + 1, sizeof(*grown));
    if (!grown)
        return error_no_memory(err);
    *items = grown;
    int r = sql_column_message(rows, column, type, &grown[*count], err);
    if (r >= 0)
        (*count)++;
    return r;
}

void *db_new_message(const ProtobufCMessageDescriptor *type)
{
    return protobuf_c_message_unpack(type, NULL, 0, NULL);
}

struct sql_value db_message_or_null(const ProtobufCMessage *message)
{
    return (struct sql_value){ .kind = message ? SQL_KIND_MESSAGE : SQL_KIND_TEXT, .data = message };
}

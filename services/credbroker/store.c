#include "services/credbroker/store.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/id.h"
#include "lib/text.h"

#include <limits.h>

static const char *const migrations[] = {
    "CREATE TABLE tenants (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, created_at_ms INTEGER NOT NULL) STRICT;"
    "CREATE TABLE keys (hash TEXT PRIMARY KEY, tenant TEXT NOT NULL REFERENCES tenants,"
    "                   created_at_ms INTEGER NOT NULL) STRICT;",

    "CREATE TABLE secrets (id TEXT PRIMARY KEY, tenant TEXT NOT NULL REFERENCES tenants, name TEXT NOT NULL,"
    "                      is_oauth2 INTEGER NOT NULL, version INTEGER NOT NULL, created_at_ms INTEGER NOT NULL,"
    "                      updated_at_ms INTEGER NOT NULL, change_id TEXT NOT NULL, sealed BLOB NOT NULL,"
    "                      metadata TEXT NOT NULL, UNIQUE (tenant, name)) STRICT;"
    "CREATE TABLE holders (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, parent_id TEXT NOT NULL,"
    "                      revision INTEGER NOT NULL, is_deleted INTEGER NOT NULL) STRICT;"
    "CREATE INDEX children ON holders (parent_id);"
    "CREATE TABLE grants (holder TEXT NOT NULL REFERENCES holders ON DELETE CASCADE, id TEXT NOT NULL,"
    "                     secret_id TEXT NOT NULL, revision INTEGER NOT NULL, terms BLOB NOT NULL,"
    "                     PRIMARY KEY (holder, id)) STRICT;"
    "CREATE TABLE revocations (holder TEXT NOT NULL REFERENCES holders ON DELETE CASCADE, secret_id TEXT NOT NULL,"
    "                          PRIMARY KEY (holder, secret_id)) STRICT;",
};

int store_open(const char *directory, struct sql **out, struct error *err)
{
    char path[PATH_MAX];
    int r = text_format(path, sizeof(path), "%s/broker.db", directory);
    if (r == 0)
        r = fs_make_directories(directory, 0700);
    if (r < 0)
        return error_errno(err, r, "cannot use broker.state_dir, %s", directory);
    CLEANUP(sql_freep) struct sql *store = NULL;
    r = sql_open(path, migrations, ARRAY_SIZE(migrations), &store, err);
    /* In memory, so that a lease waits for no disk. A restart starts every count afresh. */
    if (r == 0)
        r = sql_run(store, "CREATE TEMP TABLE windows (owner TEXT PRIMARY KEY, ends_at_ms INTEGER, uses INTEGER)", NULL,
                    err);
    if (r == 0)
        *out = TAKE(store);
    return r;
}

/* It points into the row. */
static Bus__ApiKey key_of(sqlite3_stmt *row)
{
    Bus__ApiKey key = BUS__API_KEY__INIT;
    key.format = RECORD_FORMAT;
    key.tenant = sql_column_text(row, 0);
    key.created_at_ms = (uint64_t)sqlite3_column_int64(row, 1);
    return key;
}

static int key_find(struct sql *store, const char *tenant_name, const char *hash, Bus__ApiKey **out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(store,
                      "SELECT tenant, keys.created_at_ms FROM keys JOIN tenants ON tenants.id = tenant"
                      " WHERE hash = ? AND name = ?",
                      SQL_ARGS(SQL_TEXT(hash), SQL_TEXT(tenant_name)), &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r <= 0)
        return r < 0 ? r : error_refuse(err, ERROR_CONFLICT, "that key belongs to another tenant");
    Bus__ApiKey key = key_of(rows);
    *out = message_copy(&key.base);
    return *out ? 0 : error_no_memory(err);
}

int key_store_add(struct sql *store, const char *tenant_name, const char *hash, Bus__ApiKey **out, struct error *err)
{
    struct tenant_id new_id = tenant_id_new();
    uint64_t now_ms = clock_unix_ms();
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    CLEANUP(message_freep) Bus__ApiKey *key = NULL;

    int r = sql_begin(store, &transaction, err);
    if (r == 0)
        r = sql_run(store, "INSERT OR IGNORE INTO tenants VALUES (?, ?, ?)",
                    SQL_ARGS(SQL_TEXT(new_id.text), SQL_TEXT(tenant_name), SQL_INT(now_ms)), err);
    if (r == 0)
        r = sql_run(store, "INSERT OR IGNORE INTO keys SELECT ?, id, ? FROM tenants WHERE name = ?",
                    SQL_ARGS(SQL_TEXT(hash), SQL_INT(now_ms), SQL_TEXT(tenant_name)), err);
    if (r == 0)
        r = key_find(store, tenant_name, hash, &key, err);
    if (r == 0)
        r = sql_commit(&transaction, err);
    if (r == 0)
        *out = TAKE(key);
    return r;
}

int key_store_visit(struct sql *store, key_visit_fn *visit, void *context, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(store, "SELECT tenant, created_at_ms, hash FROM keys", NULL, &rows, err);
    while (r == 0 && (r = sql_next(rows, err)) > 0) {
        Bus__ApiKey key = key_of(rows);
        r = visit(context, sql_column_text(rows, 2), &key, err);
    }
    return r;
}

#include "services/credbroker/replica.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/fs.h"
#include "lib/message.h"
#include "lib/text.h"

#include <limits.h>
#include <string.h>

#define ROWS "SELECT key, record FROM records WHERE "

/* upgrade.c empties the tables of the first two formats into that of the third. */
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

    "CREATE TABLE records (key TEXT PRIMARY KEY, version INTEGER NOT NULL, tenant TEXT NOT NULL, secret_name TEXT,"
    "                      secret_id TEXT, parent_key TEXT, expires_at_ms INTEGER, record BLOB NOT NULL) STRICT;"
    "CREATE INDEX records_by_secret_name ON records (tenant, secret_name);"
    "CREATE INDEX records_by_secret_id ON records (tenant, secret_id);"
    "CREATE INDEX records_by_parent ON records (parent_key);",

    "CREATE INDEX records_by_tenant ON records (tenant, key);",
};

struct record_key record_key_of(const char *kind, const char *id)
{
    struct record_key key;
    if (text_format(key.text, sizeof(key.text), "%s_%s", kind, id) < 0)
        key.text[0] = '\0';
    return key;
}

/* A name may hold dots, and be too long for a key. */
struct record_key record_key_of_secret(const char *tenant, const char *name)
{
    return record_key_of(record_key_of("secret", tenant).text, digest_of(name, strlen(name)).hex);
}

const char *record_key_id(const struct record_key *key)
{
    const char *separator = strchr(key->text, '_');
    return separator ? separator + 1 : "";
}

int replica_open(const char *directory, struct sql **out, struct error *err)
{
    char path[PATH_MAX];
    int r = text_format(path, sizeof(path), "%s/broker.db", directory);
    if (r == 0)
        r = fs_make_directories(directory, 0700);
    if (r < 0)
        return error_errno(err, r, "cannot use broker.state_dir, %s", directory);
    r = sql_open(path, migrations, ARRAY_SIZE(migrations), out, err);
    return r < 0 ? r : sql_run(*out, "PRAGMA secure_delete = ON", NULL, err);
}

int replica_merge(struct sql *replica, const char *key, const Bus__Record *record, struct error *err)
{
    const Bus__Secret *secret = record->body_case == BUS__RECORD__BODY_SECRET ? record->secret->facts : NULL;
    const char *parent_id = record->body_case == BUS__RECORD__BODY_HOLDER ? record->holder->parent_id : NULL;
    LOCK_SCOPE(sql_lock(replica));
    return sql_run(replica,
                   "REPLACE INTO records SELECT ?1, ?2, ?3, ?4, ?5, 'holder_' || ?6, nullif(?7, 0), ?8"
                   " WHERE NOT EXISTS (SELECT 1 FROM records WHERE key = ?1 AND version >= ?2)",
                   SQL_ARGS(SQL_TEXT(key), SQL_INT(record->version), SQL_TEXT(record->tenant),
                            SQL_TEXT(secret ? secret->name : NULL), SQL_TEXT(secret ? secret->id : NULL),
                            SQL_TEXT(parent_id), SQL_INT(record->expires_at_ms), SQL_MESSAGE(record)),
                   err);
}

int replica_forget(struct sql *replica, const char *key, struct error *err)
{
    LOCK_SCOPE(sql_lock(replica));
    return sql_run(replica, "DELETE FROM records WHERE key = ?", SQL_ARGS(SQL_TEXT(key)), err);
}

void row_clear(struct row *row)
{
    message_free(TAKE(row->record));
}

/* The arguments may point into `out`. */
static int row_find(struct sql *replica, const char *query, const struct sql_value *args, struct row *out,
                    struct error *err)
{
    LOCK_SCOPE(sql_lock(replica));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(replica, query, args, &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r <= 0)
        return r;
    row_clear(out);
    text_copy(out->key.text, sizeof(out->key.text), sql_column_text(rows, 0));
    r = sql_column_message(rows, 1, &bus__record__descriptor, &out->record, err);
    return r < 0 ? r : 1;
}

int replica_get(struct sql *replica, const char *key, struct row *out, struct error *err)
{
    return row_find(replica, ROWS "key = ?", SQL_ARGS(SQL_TEXT(key)), out, err);
}

int replica_next(struct sql *replica, const char *prefix, struct row *row, struct error *err)
{
    return row_find(replica, ROWS "key > max(?1, ?2) AND key < ?1 || '~' ORDER BY key LIMIT 1",
                    SQL_ARGS(SQL_TEXT(prefix), SQL_TEXT(row->key.text)), row, err);
}

int replica_next_of(struct sql *replica, const char *tenant, const char *prefix, struct row *row, struct error *err)
{
    return row_find(replica, ROWS "tenant = ?3 AND key > max(?1, ?2) AND key < ?1 || '~' ORDER BY key LIMIT 1",
                    SQL_ARGS(SQL_TEXT(prefix), SQL_TEXT(row->key.text), SQL_TEXT(tenant)), row, err);
}

int replica_next_expired(struct sql *replica, uint64_t now_ms, struct row *row, struct error *err)
{
    return row_find(replica,
                    ROWS "key > ? AND expires_at_ms <= ? AND NOT EXISTS"
                         " (SELECT 1 FROM records AS child WHERE child.parent_key = records.key) ORDER BY key LIMIT 1",
                    SQL_ARGS(SQL_TEXT(row->key.text), SQL_INT(now_ms)), row, err);
}

int replica_secret_after(struct sql *replica, const char *tenant, const char *name, struct row *out, struct error *err)
{
    return row_find(replica, ROWS "tenant = ? AND secret_name > ? ORDER BY secret_name LIMIT 1",
                    SQL_ARGS(SQL_TEXT(tenant), SQL_TEXT(name)), out, err);
}

int replica_secret_with_id(struct sql *replica, const char *tenant, const char *id, struct row *out, struct error *err)
{
    return row_find(replica, ROWS "tenant = ? AND secret_id = lower(?)", SQL_ARGS(SQL_TEXT(tenant), SQL_TEXT(id)), out,
                    err);
}

int replica_count_secrets(struct sql *replica, const char *tenant, struct error *err)
{
    LOCK_SCOPE(sql_lock(replica));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(replica, "SELECT count(*) FROM records WHERE tenant = ? AND secret_name > ''",
                      SQL_ARGS(SQL_TEXT(tenant)), &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    return r < 0 ? r : sqlite3_column_int(rows, 0);
}

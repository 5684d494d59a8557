#include "lib/sql.h"

#include "lib/cleanup.h"
#include "lib/message.h"
#include "lib/text.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>

#define BUSY_MS 5000

struct cached {
    struct cached *next;
    const char *text;
    sqlite3_stmt *statement;
};

struct sql {
    sqlite3 *db;
    pthread_mutex_t lock;
    struct cached *cache;
};

static int sql_error(sqlite3 *db, struct error *err)
{
    if (sqlite3_errcode(db) == SQLITE_FULL)
        return error_set(err, -ENOSPC, "no space left for the database");
    return error_set(err, -EIO, "database: %s", sqlite3_errmsg(db));
}

static int script_run(struct sql *sql, const char *script, struct error *err)
{
    return sqlite3_exec(sql->db, script, NULL, NULL, NULL) == SQLITE_OK ? 0 : sql_error(sql->db, err);
}

static int version_read(struct sql *sql, size_t *version, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(sql, "PRAGMA user_version", NULL, &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r < 0)
        return r;
    *version = (size_t)sqlite3_column_int(rows, 0);
    return 0;
}

static int migrate(struct sql *sql, const char *const *migrations, size_t count, struct error *err)
{
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    size_t version = 0;
    int r = sql_begin(sql, &transaction, err);
    if (r == 0)
        r = version_read(sql, &version, err);
    if (r < 0 || version == count)
        return r;
    if (version > count)
        return error_set(err, -EPROTO, "it has format %zu, from a newer release; this one reads up to %zu", version,
                         count);

    for (; version < count && r == 0; version++)
        r = script_run(sql, migrations[version], err);
    char pragma[48];
    text_format(pragma, sizeof(pragma), "PRAGMA user_version = %zu", count);
    if (r == 0)
        r = script_run(sql, pragma, err);
    return r < 0 ? r : sql_commit(&transaction, err);
}

/* SQLite maps its log's index. On a full btrfs a write there is SIGBUS, unless the file is overwritten in place. */
static void index_file_make(const char *database)
{
    char path[PATH_MAX];
    if (!*database || text_format(path, sizeof(path), "%s-shm", database) < 0)
        return;
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        (void)ioctl(fd, FS_IOC_SETFLAGS, &(int){ FS_NOCOW_FL });
}

int sql_open(const char *path, const char *const *migrations, size_t migration_count, struct sql **out,
             struct error *err)
{
    CLEANUP(sql_freep) struct sql *sql = calloc(1, sizeof(*sql));
    if (!sql)
        return error_no_memory(err);
    pthread_mutex_init(&sql->lock, NULL);

    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int r = sqlite3_open_v2(path, &sql->db, flags, NULL) == SQLITE_OK ? 0 : sql_error(sql->db, err);
    if (r == 0) {
        index_file_make(sqlite3_db_filename(sql->db, "main"));
        sqlite3_busy_timeout(sql->db, BUSY_MS);
        r = script_run(sql,
                       "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
                       "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST",
                       err);
    }
    if (r == 0)
        r = migrate(sql, migrations, migration_count, err);
    if (r < 0)
        return error_wrap(err, r, "cannot open %s", path);
    *out = TAKE(sql);
    return 0;
}

void sql_freep(struct sql **sql)
{
    if (!*sql)
        return;
    for (struct cached *entry = (*sql)->cache, *next; entry; entry = next) {
        next = entry->next;
        sqlite3_finalize(entry->statement);
        free(entry);
    }
    sqlite3_close((*sql)->db);
    free(TAKE(*sql));
}

pthread_mutex_t *sql_lock(struct sql *sql)
{
    return &sql->lock;
}

static int statement_find(struct sql *sql, const char *text, sqlite3_stmt **out, struct error *err)
{
    for (const struct cached *entry = sql->cache; entry; entry = entry->next) {
        if (entry->text == text && !sqlite3_stmt_busy(entry->statement)) {
            *out = entry->statement;
            return 0;
        }
    }

    CLEANUP(freep) struct cached *entry = calloc(1, sizeof(*entry));
    if (!entry)
        return error_no_memory(err);
    if (sqlite3_prepare_v3(sql->db, text, -1, SQLITE_PREPARE_PERSISTENT, &entry->statement, NULL) != SQLITE_OK)
        return sql_error(sql->db, err);
    entry->text = text;
    entry->next = sql->cache;
    *out = entry->statement;
    sql->cache = TAKE(entry);
    return 0;
}

static int value_bind(sqlite3_stmt *statement, int index, const struct sql_value *value)
{
    ProtobufCBinaryData packed;
    switch (value->kind) {
    case SQL_KIND_INT:
        return sqlite3_bind_int64(statement, index, value->number);
    case SQL_KIND_TEXT:
        return sqlite3_bind_text(statement, index, value->data, -1, SQLITE_TRANSIENT);
    case SQL_KIND_BLOB:
        return sqlite3_bind_blob64(statement, index, value->data, value->size, SQLITE_TRANSIENT);
    case SQL_KIND_MESSAGE:
        if (message_pack(value->data, &packed) < 0)
            return SQLITE_NOMEM;
        return sqlite3_bind_blob64(statement, index, packed.data, packed.len, free);
    default:
        return SQLITE_MISUSE;
    }
}

int sql_query(struct sql *sql, const char *text, const struct sql_value *args, sqlite3_stmt **out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *statement = NULL;
    int r = statement_find(sql, text, &statement, err);
    if (r < 0)
        return r;
    for (int i = 0; args && args[i].kind != SQL_KIND_END; i++) {
        int status = value_bind(statement, i + 1, &args[i]);
        if (status != SQLITE_OK)
            return error_set(err, -EIO, "database: argument %d: %s", i + 1, sqlite3_errstr(status));
    }
    *out = TAKE(statement);
    return 0;
}

void sql_releasep(sqlite3_stmt **rows)
{
    if (!*rows)
        return;
    sqlite3_reset(*rows);
    sqlite3_clear_bindings(TAKE(*rows));
}

int sql_next(sqlite3_stmt *rows, struct error *err)
{
    int status = sqlite3_step(rows);
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        return sql_error(sqlite3_db_handle(rows), err);
    return status == SQLITE_ROW;
}

int sql_run(struct sql *sql, const char *text, const struct sql_value *args, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(sql, text, args, &rows, err);
    if (r < 0)
        return r;
    do
        r = sql_next(rows, err);
    while (r > 0);
    return r;
}

const char *sql_column_text(sqlite3_stmt *rows, int column)
{
    const char *text = (const char *)sqlite3_column_text(rows, column);
    return text ? text : "";
}

int sql_column_message(sqlite3_stmt *rows, int column, const ProtobufCMessageDescriptor *type, void *out,
                       struct error *err)
{
    const void *bytes = sqlite3_column_blob(rows, column);
    void *message = protobuf_c_message_unpack(type, NULL, (size_t)sqlite3_column_bytes(rows, column), bytes);
    if (!message)
        return error_set(err, -EBADMSG, "database: a stored %s is damaged", type->short_name);
    *(void **)out = message;
    return 0;
}

int sql_begin(struct sql *sql, struct sql **transaction, struct error *err)
{
    int r = sql_run(sql, "BEGIN IMMEDIATE", NULL, err);
    if (r == 0)
        *transaction = sql;
    return r;
}

int sql_commit(struct sql **transaction, struct error *err)
{
    int r = sql_run(*transaction, "COMMIT", NULL, err);
    if (r == 0)
        *transaction = NULL;
    return r;
}

void sql_rollbackp(struct sql **transaction)
{
    /* This fails only when SQLite has rolled back by itself. */
    if (*transaction)
        sqlite3_exec(TAKE(*transaction)->db, "ROLLBACK", NULL, NULL, NULL);
}

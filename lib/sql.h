/* SQLite with versioned schemas, cached statements and typed arguments. One thread uses a database at a time:
 * whoever shares one holds sql_lock() from preparing a statement until it is released. */
#pragma once

#include "lib/error.h"

#include <protobuf-c/protobuf-c.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdint.h>

struct sql;

/* Opens in WAL mode with full syncs, or in memory for ":memory:". migrations[N] takes the schema from version N to
 * N + 1. A file from a newer release is refused. */
int sql_open(const char *path, const char *const *migrations, size_t migration_count, struct sql **out,
             struct error *err);
void sql_freep(struct sql **sql);
pthread_mutex_t *sql_lock(struct sql *sql);

struct sql_value {
    enum { SQL_KIND_END, SQL_KIND_INT, SQL_KIND_TEXT, SQL_KIND_BLOB, SQL_KIND_MESSAGE } kind;
    int64_t number;
    const void *data;
    size_t size;
};

#define SQL_INT(value)                                                                                                 \
    {                                                                                                                  \
        .kind = SQL_KIND_INT, .number = (int64_t)(value)                                                               \
    }
#define SQL_TEXT(value)                                                                                                \
    {                                                                                                                  \
        .kind = SQL_KIND_TEXT, .data = (value)                                                                         \
    } /* NULL is SQL's NULL. */
#define SQL_BLOB(bytes, length)                                                                                        \
    {                                                                                                                  \
        .kind = SQL_KIND_BLOB, .data = (bytes), .size = (length)                                                       \
    }
#define SQL_MESSAGE(message)                                                                                           \
    {                                                                                                                  \
        .kind = SQL_KIND_MESSAGE, .data = &(message)->base                                                             \
    }
#define SQL_ARGS(...) ((const struct sql_value[]){ __VA_ARGS__, { .kind = SQL_KIND_END } })

/* `text` is a string literal: its address is the key of the cache. `args` is SQL_ARGS(...) or NULL, and is copied. */
int sql_run(struct sql *sql, const char *text, const struct sql_value *args, struct error *err);

/* `CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;`, then sql_next() until it gives 0. */
int sql_query(struct sql *sql, const char *text, const struct sql_value *args, sqlite3_stmt **out, struct error *err);
void sql_releasep(sqlite3_stmt **rows);

/* 1 for a row, 0 at the end, or a negative errno. */
int sql_next(sqlite3_stmt *rows, struct error *err);

/* Never NULL. It lasts until the next row. */
const char *sql_column_text(sqlite3_stmt *rows, int column);

/* `out` points to a pointer, for message_free(). */
int sql_column_message(sqlite3_stmt *rows, int column, const ProtobufCMessageDescriptor *type, void *out,
                       struct error *err);

/* `CLEANUP(sql_rollbackp) struct sql *transaction = NULL;`: it is rolled back unless sql_commit() has emptied it. */
int sql_begin(struct sql *sql, struct sql **transaction, struct error *err);
int sql_commit(struct sql **transaction, struct error *err);
void sql_rollbackp(struct sql **transaction);

/* The worker's SQLite database: the truth about its sandboxes. Every function in this directory may be used from any
 * thread.
 *
 * A commit survives the worker's death at once, and the host's after db_sync(). Syncing apart from committing lets
 * many commits share one sync, and keeps the database's lock out of the wait. */
#pragma once

#include "lib/sql.h"

#include <stdatomic.h>
#include <stdbool.h>

struct db {
    struct sql *sql;
    int log_fd; /* The write-ahead log. */
    atomic_uint_fast64_t commit_count;
    atomic_uint_fast64_t synced_count;
    uint64_t folded_count; /* Under the lock. */
};

/* Makes the directory and the database if they are missing. */
int db_open(const char *directory, struct db **out, struct error *err);
void db_freep(struct db **db);

/* sql_commit(), for a change that the next db_sync() must cover. */
int db_commit(struct db *db, struct sql **transaction, struct error *err);

/* Makes all earlier commits durable. It costs nothing if they are. */
int db_sync(struct db *db, struct error *err);

/* Folds the log into the database, if enough has gathered. SQLite otherwise does that within every tenth or so
 * operation's commit, and until the first time each sync also has to make the log's file longer. */
int db_fold_log(struct db *db, struct error *err);

/* Runs statements whose one argument is a sandbox's ID. The caller holds the lock. */
int db_run_each(struct db *db, const char *const *texts, size_t count, const char *sandbox_id, struct error *err);

/* Returns 1 with `rows` at the first row, 0 if there is none, or a negative errno. The caller holds the lock. */
int db_query_row(struct db *db, const char *text, const struct sql_value *args, sqlite3_stmt **rows, struct error *err);

/* The first column of the first row, or 0 if there is none. The caller holds the lock. */
int db_query_number(struct db *db, const char *text, const struct sql_value *args, uint64_t *out, struct error *err);

/* Appends a column's message to a repeated field, which message_free() can then release. */
int db_append_message(sqlite3_stmt *rows, int column, const ProtobufCMessageDescriptor *type, void *array,
                      size_t *count, struct error *err);

/* The message in the first column of the first row, or else ERROR_NOT_FOUND for `what`. The caller holds the lock. */
int db_query_message(struct db *db, const char *text, const struct sql_value *args,
                     const ProtobufCMessageDescriptor *type, void *out, const char *what, struct error *err);

/* A page of a list ends after this much, so that it fits in one message of the bus. */
#define DB_PAGE_MAX_BYTES ((size_t)512 * 1024)

/* An empty message for message_free(), or NULL. */
void *db_new_message(const ProtobufCMessageDescriptor *type);

struct sql_value db_message_or_null(const ProtobufCMessage *message);

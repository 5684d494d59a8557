#include "lib/mirror.h"

#include "lib/cleanup.h"
#include "lib/log.h"

static void forget_all(void *context)
{
    struct mirror *mirror = context;
    struct error err = { 0 };
    LOCK_SCOPE(sql_lock(mirror->sql));
    if (sql_run(mirror->sql, "DELETE FROM records", NULL, &err) < 0)
        log_error("cannot reset the mirror of %s: %s", mirror->kind->type->short_name, err.message);
}

static void apply_change(void *context, const char *key, const void *value)
{
    struct mirror *mirror = context;
    struct error err = { 0 };
    LOCK_SCOPE(sql_lock(mirror->sql));
    int r = value ? mirror->kind->store(mirror, key, value, &err)
                  : sql_run(mirror->sql, "DELETE FROM records WHERE key = ?", SQL_ARGS(SQL_TEXT(key)), &err);
    if (r < 0)
        log_error("cannot mirror a record of %s: %s", mirror->kind->type->short_name, err.message);
}

int mirror_start(struct bus *bus, const struct mirror_kind *kind, struct mirror **out, struct error *err)
{
    CLEANUP(sql_freep) struct sql *sql = NULL;
    int r = sql_open(":memory:", &kind->schema, 1, &sql, err);
    if (r < 0)
        return r;
    CLEANUP(freep) struct mirror *mirror = malloc(sizeof(*mirror));
    if (!mirror)
        return error_no_memory(err);
    *mirror = (struct mirror){ kind, sql, { kind->type, forget_all, apply_change }, bus };

    r = bucket_watch_start(bus, kind->bucket, &mirror->callbacks, mirror, &mirror->watch, err);
    if (r < 0)
        return r;
    sql = NULL;
    *out = TAKE(mirror);
    return 0;
}

int mirror_visit(struct mirror *mirror, const char *query, const struct sql_value *args,
                 int (*visit)(void *context, const void *record), void *context, struct error *err)
{
    LOCK_SCOPE(sql_lock(mirror->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(mirror->sql, query, args, &rows, err);
    if (r < 0)
        return r;
    while ((r = sql_next(rows, err)) > 0) {
        CLEANUP(message_freep) ProtobufCMessage *record = NULL;
        r = sql_column_message(rows, 0, mirror->kind->type, &record, err);
        if (r < 0)
            return r;
        r = visit(context, record);
        if (r <= 0)
            return r < 0 ? error_errno(err, r, "cannot make the list") : 0;
    }
    return r;
}

int mirror_copy_record(void *out, const void *record)
{
    return (*(void **)out = message_copy(record)) ? 0 : -ENOMEM;
}

#include "services/vmm-worker/db/copies.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>

/* ?1 is the bucket and ?2 a key. */
#define COPIES_OF(source)                                                                                              \
    {                                                                                                                  \
        .list = "SELECT ?1, id, value, 0 FROM (" source ") WHERE id > ?2 ORDER BY id LIMIT 256",                       \
        .requeue = "INSERT INTO outbox (bucket, key, value) SELECT ?1, id, value FROM (" source ") WHERE id = ?2",     \
    }

/* Sandboxes that are gone, for as long as their history tells of them. */
#define GONE "SELECT DISTINCT sandbox_id, NULL FROM operations WHERE sandbox_id NOT IN (SELECT id FROM sandboxes)"

static const struct {
    const char *list;
    const char *requeue;
} sources[BUCKET_COUNT] = {
    [BUCKET_OWNERS] = COPIES_OF("SELECT id, owner AS value FROM sandboxes UNION ALL " GONE),
    [BUCKET_SANDBOXES] = COPIES_OF("SELECT id, record AS value FROM sandboxes UNION ALL " GONE),
    [BUCKET_OPERATIONS] = COPIES_OF("SELECT id, record AS value FROM operations"),
    [BUCKET_SESSIONS] = COPIES_OF("SELECT id, locator AS value FROM sessions"),
    [BUCKET_SNAPSHOTS] = COPIES_OF("SELECT id, iif(is_deleted, NULL, record) AS value FROM snapshots"),
};

void copies_clear(struct copies *copies)
{
    for (size_t i = 0; i < copies->count; i++)
        free(copies->items[i].value.data);
    free(copies->items);
    *copies = (struct copies){ 0 };
}

static int append_copy(struct copies *copies, sqlite3_stmt *row, struct error *err)
{
    struct copy *items = reallocarray(copies->items, copies->count + 1, sizeof(*items));
    if (!items)
        return error_no_memory(err);
    copies->items = items;

    struct copy copy = { .bucket = sqlite3_column_int(row, 0), .sequence = (uint64_t)sqlite3_column_int64(row, 3) };
    text_copy(copy.key, sizeof(copy.key), sql_column_text(row, 1));
    const void *value = sqlite3_column_blob(row, 2);
    if (value) {
        copy.value.len = (size_t)sqlite3_column_bytes(row, 2);
        copy.value.data = malloc(copy.value.len);
        if (!copy.value.data)
            return error_no_memory(err);
        memcpy(copy.value.data, value, copy.value.len);
    }
    items[copies->count++] = copy;
    return 0;
}

static int read_copies(struct db *db, const char *text, const struct sql_value *args, struct copies *out,
                       struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(db->sql, text, args, &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0)
        r = append_copy(out, rows, err);
    return r;
}

int db_queue_copy(struct db *db, enum bucket_name bucket, const char *key, const ProtobufCMessage *value,
                  struct error *err)
{
    return sql_run(db->sql, "INSERT INTO outbox (bucket, key, value) VALUES (?, ?, ?)",
                   SQL_ARGS(SQL_INT(bucket), SQL_TEXT(key), db_message_or_null(value)), err);
}

int db_read_outbox(struct db *db, struct copies *out, struct error *err)
{
    return read_copies(db, "SELECT bucket, key, value, sequence FROM outbox ORDER BY bucket = ?, sequence",
                       SQL_ARGS(SQL_INT(BUCKET_OPERATIONS)), out, err);
}

int db_clear_outbox(struct db *db, const struct copies *published, struct error *err)
{
    if (!published->count)
        return 0;
    uint64_t last = 0;
    for (size_t i = 0; i < published->count; i++)
        if (published->items[i].sequence > last)
            last = published->items[i].sequence;

    LOCK_SCOPE(sql_lock(db->sql));
    return sql_run(db->sql, "DELETE FROM outbox WHERE sequence <= ?", SQL_ARGS(SQL_INT(last)), err);
}

int db_list_copies(struct db *db, enum bucket_name bucket, const char *after, struct copies *out, struct error *err)
{
    if (!sources[bucket].list)
        return 0;
    return read_copies(db, sources[bucket].list, SQL_ARGS(SQL_INT(bucket), SQL_TEXT(after)), out, err);
}

int db_requeue_copy(struct db *db, const struct copy *copy, struct error *err)
{
    LOCK_SCOPE(sql_lock(db->sql));
    return sql_run(db->sql, sources[copy->bucket].requeue, SQL_ARGS(SQL_INT(copy->bucket), SQL_TEXT(copy->key)), err);
}

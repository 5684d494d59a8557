#include "services/credbroker/store.h"

#include "lib/cleanup.h"
#include "lib/log.h"

#include <string.h>

#define CATCH_UP_MS 10000

static void on_reset(void *context)
{
    /* The replica forgets nothing: it may be all that is left. */
    (void)context;
}

/* Only holders are ever deleted from the bucket, by whoever collects them. */
static void on_change(void *context, const char *key, const void *record)
{
    struct store *store = context;
    struct error err = { 0 };
    int r = 0;
    if (record)
        r = replica_merge(store->replica, key, record, &err);
    else if (strncmp(key, "holder_", strlen("holder_")) == 0)
        r = replica_forget(store->replica, key, &err);
    if (r < 0)
        log_error("cannot keep a copy of %s: %s", key, err.message);
}

int store_follow(struct store *store, struct error *err)
{
    static const struct bucket_mirror mirror = { &bus__record__descriptor, on_reset, on_change };
    return bucket_watch_start(store->bus, BUCKET_BROKER, &mirror, store, &store->watch, err);
}

int store_catch_up(struct store *store, struct error *err)
{
    return bucket_watch_catch_up(store->watch, deadline_in(CATCH_UP_MS), err);
}

void entry_clear(struct entry *entry)
{
    message_free(TAKE(entry->record));
}

static bool record_is_whole(const Bus__Record *record)
{
    return (record->body_case != BUS__RECORD__BODY_SECRET || record->secret->facts) &&
           (record->body_case != BUS__RECORD__BODY_TENANT_KEY || record->tenant_key->facts);
}

/* The replica is read first, so it is ahead only if the bucket has lost a write. */
static int read_once(struct entry *entry, struct error *err)
{
    static const Bus__Record absent = BUS__RECORD__INIT;
    const struct store *store = entry->store;
    const char *key = entry->key.text;
    CLEANUP(row_clear) struct row own = { 0 };
    int r = replica_get(store->replica, key, &own, err);
    if (r < 0)
        return r;

    entry_clear(entry);
    entry->revision = 0;
    r = bucket_get(store->bus, BUCKET_BROKER, key, &bus__record__descriptor, &entry->record, &entry->revision, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r == -ENOENT && !(entry->record = message_copy(&absent.base)))
        return error_no_memory(err);
    if (entry->record->format > RECORD_FORMAT || !record_is_whole(entry->record))
        return error_set(err, -EBADMSG, "the record %s is damaged, or from a newer release", key);

    uint64_t own_version = own.record ? own.record->version : 0;
    if (own_version < entry->record->version)
        return replica_merge(store->replica, key, entry->record, err);
    if (own_version == entry->record->version)
        return 0;
    r = bucket_swap(store->bus, BUCKET_BROKER, key, &own.record->base, entry->revision, err);
    /* It is read again for its revision. */
    return r < 0 ? r : -EEXIST;
}

int store_read(struct store *store, struct record_key key, struct entry *out, struct error *err)
{
    out->store = store;
    out->key = key;
    unsigned races = 0;
    int r;
    do
        r = read_once(out, err);
    while (bucket_lost_race(&r, &races, err));
    return r;
}

static bool has_seen(const Bus__Record *record, const char *change_id)
{
    for (size_t i = 0; i < record->n_change_ids; i++)
        if (strcmp(record->change_ids[i], change_id) == 0)
            return true;
    return false;
}

int store_change(struct store *store, struct record_key key, const char *change_id, store_change_fn *change,
                 void *context, struct error *err)
{
    CLEANUP(entry_clear) struct entry entry = { 0 };
    unsigned races = 0;
    int r;
    do {
        r = store_read(store, key, &entry, err);
        if (r == 0 && !has_seen(entry.record, change_id))
            r = change(&entry, context, err);
    } while (bucket_lost_race(&r, &races, err));
    return r;
}

int entry_write(const struct entry *entry, const char *change_id, const Bus__Record *next, struct error *err)
{
    const Bus__Record *last = entry->record;
    const char *change_ids[CHANGES_REMEMBERED] = { change_id };
    uint64_t now_ms = clock_unix_ms();
    Bus__Record record = *next;
    record.format = RECORD_FORMAT;
    record.version = now_ms > last->version ? now_ms : last->version + 1;
    record.change_ids = change_ids;
    record.n_change_ids = *change_id ? 1 : 0;
    for (size_t i = 0; i < last->n_change_ids && record.n_change_ids < CHANGES_REMEMBERED; i++)
        change_ids[record.n_change_ids++] = last->change_ids[i];

    int r = bucket_swap(entry->store->bus, BUCKET_BROKER, entry->key.text, &record.base, entry->revision, err);
    return r < 0 ? r : replica_merge(entry->store->replica, entry->key.text, &record, err);
}

int store_heal(struct store *store, const char *prefix, struct error *err)
{
    CLEANUP(row_clear) struct row row = { 0 };
    CLEANUP(entry_clear) struct entry entry = { 0 };
    int r = 0;
    while (r == 0 && (r = replica_next(store->replica, prefix, &row, err)) > 0) {
        r = store_read(store, row.key, &entry, err);
        if (r == -EBADMSG) {
            log_error("%s", err->message);
            r = 0;
        }
    }
    return r;
}

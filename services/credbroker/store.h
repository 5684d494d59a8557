/* The records that all brokers share. The bucket orders the writes to each record, by compare-and-swap, and its leader
 * answers every read that decides something. NATS does not sync each write, so a broker also keeps all records in its
 * replica, where its own writes are durable before it acknowledges them, and puts back whatever the bucket has lost.
 * Any thread may call these. */
#pragma once

#include "lib/bucket.h"
#include "services/credbroker/replica.h"

struct store {
    struct bus *bus;
    struct sql *replica;
    struct bucket_watch *watch;
};

/* From here on the replica follows the bucket, for as long as the process lasts. */
int store_follow(struct store *store, struct error *err);

/* Call it before a query of the replica whose answer must include every acknowledged write. */
int store_catch_up(struct store *store, struct error *err);

/* A record as it was read. Declare as `CLEANUP(entry_clear) struct entry entry = { 0 };`. */
struct entry {
    struct store *store;
    struct record_key key;
    Bus__Record *record; /* It has no body if there is no such thing. */
    uint64_t revision;
};

void entry_clear(struct entry *entry);

/* Never stale. `out` may hold an earlier entry. */
int store_read(struct store *store, struct record_key key, struct entry *out, struct error *err);

/* Reads the record and calls `change`, which may call entry_write(), and again if another writer came between.
 * It does nothing for a `change_id` among the record's last CHANGES_REMEMBERED. That may be empty. */
#define CHANGES_REMEMBERED 16
typedef int store_change_fn(const struct entry *entry, void *context, struct error *err);
int store_change(struct store *store, struct record_key key, const char *change_id, store_change_fn *change,
                 void *context, struct error *err);

/* Puts the tenant, expiry and body of `next` in the entry's place. Durable once it returns. -EEXIST if the record has
 * changed since it was read. */
int entry_write(const struct entry *entry, const char *change_id, const Bus__Record *next, struct error *err);

/* Puts back what the bucket lacks of the records whose keys have the prefix, in the order of the keys. */
int store_heal(struct store *store, const char *prefix, struct error *err);

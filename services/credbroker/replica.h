/* A broker's own copy of every record, in SQLite. It outlives the bus's store, and it is the index that KV lacks.
 * Any thread may call these. Records that come out are for message_free(). */
#pragma once

#include "lib/sql.h"
#include "proto/broker_store.pb-c.h"

/* A record's key in the bucket and in the database. */
struct record_key {
    char text[128];
};

/* One that is too long comes out empty, which the bucket refuses. */
struct record_key record_key_of(const char *kind, const char *id);
struct record_key record_key_of_secret(const char *tenant, const char *name);

/* Points into `key`. */
const char *record_key_id(const struct record_key *key);

int replica_open(const char *directory, struct sql **out, struct error *err);

/* Keeps the record unless there is a newer one. Durable once it returns. */
int replica_merge(struct sql *replica, const char *key, const Bus__Record *record, struct error *err);
int replica_forget(struct sql *replica, const char *key, struct error *err);

/* Each query gives the first row that matches: 1, or 0 if there is none, or a negative errno. */
struct row {
    struct record_key key;
    Bus__Record *record;
};

void row_clear(struct row *row);

int replica_get(struct sql *replica, const char *key, struct row *out, struct error *err);

/* Steps `row`, which starts empty, through the records whose keys have the prefix. */
int replica_next(struct sql *replica, const char *prefix, struct row *row, struct error *err);

/* The same, among one tenant's. */
int replica_next_of(struct sql *replica, const char *tenant, const char *prefix, struct row *row, struct error *err);

/* Steps `row` through the records that had expired by then, and are no holder's parent. */
int replica_next_expired(struct sql *replica, uint64_t now_ms, struct row *row, struct error *err);

int replica_secret_after(struct sql *replica, const char *tenant, const char *name, struct row *out, struct error *err);
int replica_secret_with_id(struct sql *replica, const char *tenant, const char *id, struct row *out, struct error *err);

/* Returns the count, or a negative errno. */
int replica_count_secrets(struct sql *replica, const char *tenant, struct error *err);

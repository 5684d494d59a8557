/* The copies of records that KV should hold, and the outbox table of those that it has yet to get. */
#pragma once

#include "lib/bucket.h"
#include "lib/id.h"
#include "services/vmm-worker/db/db.h"

struct copy {
    enum bucket_name bucket;
    char key[ID_SIZE];
    ProtobufCBinaryData value; /* With no data for a key that should be absent. */
    uint64_t sequence;         /* In the outbox. */
};

/* Declare as `CLEANUP(copies_clear) struct copies copies = { 0 };`. */
struct copies {
    struct copy *items;
    size_t count;
};

void copies_clear(struct copies *copies);

/* A part of the transaction that changes the record. A NULL value deletes the key. */
int db_queue_copy(struct db *db, enum bucket_name bucket, const char *key, const ProtobufCMessage *value,
                  struct error *err);

/* All of the outbox. Operations come last: whoever sees one succeed must find what it did. */
int db_read_outbox(struct db *db, struct copies *out, struct error *err);

/* Removes what db_read_outbox() gave, and nothing that was queued since. */
int db_clear_outbox(struct db *db, const struct copies *published, struct error *err);

/* A page of what the bucket should hold for this worker, after the given key. It is empty at the end. */
int db_list_copies(struct db *db, enum bucket_name bucket, const char *after, struct copies *out, struct error *err);

/* Queues a listed key again, with the value that it has by now. */
int db_requeue_copy(struct db *db, const struct copy *copy, struct error *err);

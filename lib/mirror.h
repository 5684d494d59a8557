/* A bucket copied into a table of in-memory SQLite, kept current by a watch. It lasts as long as the process. */
#pragma once

#include "lib/bucket.h"
#include "lib/sql.h"

struct mirror;

struct mirror_kind {
    enum bucket_name bucket;
    const ProtobufCMessageDescriptor *type;
    /* Creates the table `records`, whose primary key is `key`. */
    const char *schema;
    /* Writes one row. The database is locked. */
    int (*store)(struct mirror *mirror, const char *key, const void *value, struct error *err);
};

struct mirror {
    const struct mirror_kind *kind;
    struct sql *sql;
    struct bucket_mirror callbacks;
    struct bus *bus;
    struct bucket_watch *watch;
};

int mirror_start(struct bus *bus, const struct mirror_kind *kind, struct mirror **out, struct error *err);

/* Runs a query whose first column is a record, and visits the records for as long as `visit` returns 1. */
int mirror_visit(struct mirror *mirror, const char *query, const struct sql_value *args,
                 int (*visit)(void *context, const void *record), void *context, struct error *err);

/* A `visit` that copies the first record, for message_free(), to the pointer that its context points to. */
int mirror_copy_record(void *out, const void *record);

/* A backup is lines of JSON: a head with the format, a line for each record of KV, and an end that holds a digest of
 * all before it. */
#pragma once

#include "lib/bucket.h"
#include "lib/digest.h"

#include <stdio.h>

struct backup_writer {
    FILE *file;
    struct digest digest;
    enum bucket_name bucket; /* That backup_add() is being given. */
    size_t record_count;
};

int backup_begin(struct backup_writer *writer, struct error *err);
bucket_visit_fn backup_add;
int backup_end(struct backup_writer *writer, struct error *err);

/* Whether the file is whole is known only at its end, so read it first with no `visit`. */
typedef int backup_visit_fn(void *context, enum bucket_name bucket, const char *key, ProtobufCBinaryData value,
                            struct error *err);
int backup_read(FILE *file, backup_visit_fn *visit, void *context, struct error *err);

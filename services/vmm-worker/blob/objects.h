/* Named byte strings, in a directory or an S3 bucket. A write is atomic and durable, and every later read or listing,
 * from any host, sees it. All calls may come from any thread. */
#pragma once

#include "lib/buffer.h"
#include "services/vmm-worker/blob/blob.h"

#define OBJECT_NAME_SIZE (BLOB_NAME_SIZE + 16)

/* Where a directory's writes begin. */
#define OBJECTS_UNFINISHED "unfinished"

struct object_entry {
    const char *name;        /* In full. */
    uint64_t modified_at_ms; /* By the store's clock. */
};

typedef int object_visit_fn(void *context, const struct object_entry *entry, struct error *err);

struct objects {
    /* Replaces what `out` held. -ENOENT if the object is absent, and for nothing else; -EFBIG above `max_bytes`. */
    int (*get)(struct objects *objects, const char *name, size_t max_bytes, struct buffer *out,
               struct deadline deadline, struct error *err);
    int (*put)(struct objects *objects, const char *name, struct span bytes, struct deadline deadline,
               struct error *err);
    /* Returns 1, 0 or a negative errno. */
    int (*has)(struct objects *objects, const char *name, struct deadline deadline, struct error *err);
    /* One that is absent is no error. */
    int (*remove)(struct objects *objects, const char *name, struct deadline deadline, struct error *err);
    /* All that lies below the directory, at any depth. */
    int (*list)(struct objects *objects, const char *directory, object_visit_fn *visit, void *context,
                struct deadline deadline, struct error *err);
    void (*free)(struct objects *objects);
};

/* An operator's directory is never made: if it is missing, so is its mount. */
int directory_open(const char *path, bool is_operators, struct objects **out, struct error *err);

int s3_check_url(const char *url, struct error *err);
int s3_open(const struct blob_settings *settings, struct objects **out, struct error *err);

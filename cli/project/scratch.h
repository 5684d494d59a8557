/* A private temporary directory, under $TMPDIR or /var/tmp, and files with no name. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"

#include <limits.h>

/* Declare as `CLEANUP(scratch_remove) struct scratch scratch = { "" };`. */
struct scratch {
    char path[PATH_MAX / 2]; /* Absolute. */
};

int scratch_make(struct scratch *scratch, struct error *err);
void scratch_remove(struct scratch *scratch);

/* An empty file on the directory's disk, which lasts as long as its descriptor. */
int scratch_file(const struct scratch *scratch, int *out, struct error *err);

/* A file in memory that holds these bytes, open at its start. */
int scratch_bytes(const void *bytes, size_t size, int *out, struct error *err);

/* Appends the whole of a file, and leaves a NUL past the end. */
int scratch_read(int fd, struct buffer *out, struct error *err);

/* A client's own notes on a file, kept as extended attributes under the names that E2B gives them. */
#pragma once

#include "proto/guest.pb-c.h"

#include <limits.h>

/* ext4 keeps all of a file's attributes in one block. */
#define LABELS_MAX_BYTES 4096
#define LABELS_MAX 256

/* It points into itself: do not move it. */
struct labels {
    size_t count;
    Guest__Variable *list[LABELS_MAX];
    Guest__Variable entries[LABELS_MAX];
    char names[LABELS_MAX_BYTES];
    char values[LABELS_MAX_BYTES + LABELS_MAX];
};

/* Follows a link. Those that cannot be read, or do not fit, are left out. */
void labels_read(const char *path, struct labels *out);

/* Returns 0 or a negative errno. */
int labels_replace(int fd, Guest__Variable *const *labels, size_t count);

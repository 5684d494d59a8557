/* Compares two files by where their bytes are stored (FIEMAP), without reading any. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct stretch {
    uint64_t offset;
    uint64_t size_bytes;
    bool is_in_same_place; /* Both files have it at `physical`, each on its own device. */
    uint64_t physical;
};

typedef int stretch_visit_fn(void *context, const struct stretch *stretch);

/* Visits in order all that lies below `size_bytes`, except where both files are known to read as zeros. Returns the
 * first result of `visit` that is not 0, or a negative errno. Flush the files first. */
int extents_compare(int first_fd, int second_fd, uint64_t size_bytes, stretch_visit_fn *visit, void *context);

/* Where two disk images may differ. Clones share the extents that neither has written, so the storage pool knows that
 * without a byte of them being read. */
#pragma once

#include "lib/error.h"

#include <stdint.h>

/* As many as one call to a guest can carry. */
#define DIVERGENCE_RANGES_MAX 32768

/* Too large for a stack. */
struct divergence {
    uint64_t bounds[2 * DIVERGENCE_RANGES_MAX]; /* The start and the end of each range, in ascending order. */
    size_t count;
    uint64_t gap_bytes; /* Ranges this close are joined. It grows until they all fit. */
};

/* Adds a range that lies after all the others. */
void divergence_add(struct divergence *divergence, uint64_t start, uint64_t end);

/* Nothing may write the two files meanwhile. The result is from malloc. */
int divergence_find(const char *first_path, const char *second_path, struct divergence **out, struct error *err);

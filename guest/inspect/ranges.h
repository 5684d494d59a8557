/* Ranges of a device's bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct range {
    uint64_t start, end;
};

struct ranges {
    const uint64_t *bounds; /* The start and the end of each, in ascending order. */
    size_t count;
};

/* Finds the first part of `within` that lies in one of the ranges. `out` may be NULL. */
bool ranges_overlap(struct ranges ranges, struct range within, struct range *out);

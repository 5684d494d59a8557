/* What a mistyped word was meant to be. */
#pragma once

#include <stddef.h>

/* Declare as `{ typed }`. `best` points into the nearest candidate so far, or is NULL while none is near. */
struct spelling {
    const char *typed;
    const char *best;
    size_t best_length;
    size_t best_distance; /* 0 if it is just what was typed. */
};

/* A candidate is near if it is one slip away, two for a longer word, or if what was typed is a good part of its start.
 * A slip is a character added, dropped, changed, or swapped with the next. The first of equals wins. */
void spelling_offer(struct spelling *spelling, const char *candidate, size_t length);

/* Memory that is freed all at once, for the arrays that a parsed request points into. */
#pragma once

#include <stddef.h>

/* Declare as `CLEANUP(arena_clear) struct arena arena = { 0 };`. */
struct arena {
    struct arena_block *blocks;
};

/* Zeroed, or NULL without memory. A count of 0 gives a valid pointer. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
void arena_clear(struct arena *arena);

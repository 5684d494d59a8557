/* The recent part of a stream's output: numbered chunks at absolute offsets, in blocks that are allocated as it
 * grows. Its owner bounds it by dropping the oldest block. */
#pragma once

#include "lib/reader.h"

#define RING_CHUNK_MAX_BYTES ((size_t)64 * 1024)

struct ring_chunk {
    struct span bytes;
    uint64_t seq;
    bool is_stderr;
};

/* All zero is an empty ring at the start of a stream. */
struct ring {
    uint64_t start; /* The offset of the oldest byte that is kept. */
    uint64_t end;
    uint64_t last_seq;
    size_t memory_bytes;
    struct ring_block *oldest;
    struct ring_block *newest;
};

/* Room for one chunk of at least `min_bytes`, which is at most RING_CHUNK_MAX_BYTES; or NULL. Fill some of it, then
 * call ring_commit() with a size above 0. */
uint8_t *ring_reserve(struct ring *ring, size_t min_bytes, size_t *room_bytes);
void ring_commit(struct ring *ring, size_t size, bool is_stderr);

/* Describes what follows `offset`, which lies within the ring, and returns the number of chunks. A chunk is cut
 * short only if it is the first and alone exceeds max_bytes. The spans last until the ring changes. */
size_t ring_read(const struct ring *ring, uint64_t offset, size_t max_bytes, struct ring_chunk *out, size_t out_max);

/* Whether the oldest block lies wholly before the offset, so that it can be dropped. */
bool ring_can_drop(const struct ring *ring, uint64_t offset);
void ring_drop(struct ring *ring);

/* Gives back the unused room, for a ring that has stopped growing. */
void ring_shrink(struct ring *ring);

/* Drops everything. */
void ring_clear(struct ring *ring);

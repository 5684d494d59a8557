/* The newest JOURNAL_KEPT_BYTES of a stream's output, as a directory of segment files on the guest's disk. What
 * cannot be written, as on a full disk, is left out and reads as a gap. */
#pragma once

#include "guest/stream/segment.h"

#define JOURNAL_KEPT_BYTES ((uint64_t)32 * 1024 * 1024)

struct journal;

/* NULL without memory. The directory exists. */
struct journal *journal_new(const char *directory);
void journal_free(struct journal *journal);

/* The most that a chunk at that offset may hold. */
size_t journal_room(uint64_t offset);
void journal_append(struct journal *journal, const struct ring_chunk *chunk, uint64_t offset);

/* After the last append. */
void journal_close(struct journal *journal);

/* Fills an empty ring with the first segment that has bytes at or after `offset`, in a stream that has reached
 * `end`. Returns false if there is none. */
bool journal_recall(const struct journal *journal, uint64_t offset, uint64_t end, struct ring *out);

/* The offset after the last byte on the disk. */
uint64_t journal_find_end(const struct journal *journal);

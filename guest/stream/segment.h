/* The format of one file of retained output. Integers are little-endian.
 *
 *   version:4  first_seq:8  then for each chunk:  size << 1 | is_stderr:4  bytes
 *
 * Segment N holds the stream's bytes from N * SEGMENT_BYTES on. No chunk spans two segments. */
#pragma once

#include "guest/stream/ring.h"

#define SEGMENT_BYTES ((uint64_t)256 * 1024)
#define SEGMENT_PREFIX_MAX_BYTES 16
#define SEGMENT_FILE_MAX_BYTES (SEGMENT_PREFIX_MAX_BYTES + 5 * SEGMENT_BYTES)

/* What goes in the file before the bytes of the chunk at that offset. Returns its size. */
size_t segment_prefix(const struct ring_chunk *chunk, uint64_t offset, uint8_t out[SEGMENT_PREFIX_MAX_BYTES]);

/* Fills an empty ring with the chunks before the first that is cut or malformed. Returns 0 or -ENOMEM. */
int segment_parse(struct span file, uint64_t index, struct ring *out);

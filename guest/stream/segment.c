#include "guest/stream/segment.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#define SEGMENT_VERSION 1

size_t segment_prefix(const struct ring_chunk *chunk, uint64_t offset, uint8_t out[SEGMENT_PREFIX_MAX_BYTES])
{
    uint32_t version = htole32(SEGMENT_VERSION);
    uint64_t seq = htole64(chunk->seq);
    uint32_t tag = htole32((uint32_t)chunk->bytes.size << 1 | chunk->is_stderr);

    uint8_t *next = out;
    if (offset % SEGMENT_BYTES == 0) {
        next = mempcpy(next, &version, sizeof(version));
        next = mempcpy(next, &seq, sizeof(seq));
    }
    next = mempcpy(next, &tag, sizeof(tag));
    return (size_t)(next - out);
}

int segment_parse(struct span file, uint64_t index, struct ring *out)
{
    struct reader in = reader_of(file.data, file.size);
    uint32_t version = 0;
    uint64_t first_seq = 0;
    *out = (struct ring){ .start = index * SEGMENT_BYTES, .end = index * SEGMENT_BYTES };
    if (!reader_u32(&in, &version) || version != SEGMENT_VERSION || !reader_u64(&in, &first_seq))
        return 0;
    out->last_seq = first_seq - 1;

    uint32_t tag = 0;
    struct span bytes;
    while (reader_u32(&in, &tag) && reader_span(&in, tag >> 1, &bytes)) {
        if (!bytes.size || bytes.size > RING_CHUNK_MAX_BYTES || out->end - out->start + bytes.size > SEGMENT_BYTES)
            break;
        size_t room_bytes = 0;
        uint8_t *room = ring_reserve(out, bytes.size, &room_bytes);
        if (!room)
            return -ENOMEM;
        memcpy(room, bytes.data, bytes.size);
        ring_commit(out, bytes.size, tag & 1);
    }
    return 0;
}

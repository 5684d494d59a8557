#include "guest/stream/ring.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BLOCK_MIN_BYTES ((size_t)8 * 1024)
#define BLOCK_MAX_BYTES ((size_t)132 * 1024)

/* Bytes fill a block from the front, and one mark for each chunk from the back. So a chunk of one byte takes five. */
struct ring_block {
    struct ring_block *newer;
    struct ring_block *older;
    uint64_t start;
    uint64_t first_seq;
    size_t size;
    size_t chunk_count;
    size_t slot_count;
    struct mark {
        uint32_t end : 31;
        uint32_t is_stderr : 1;
    } slots[];
};

static size_t block_bytes(size_t slot_count)
{
    return sizeof(struct ring_block) + slot_count * sizeof(struct mark);
}

static struct mark mark_of(const struct ring_block *block, size_t chunk)
{
    return block->slots[block->slot_count - 1 - chunk];
}

/* What is left beside the mark of one more chunk. */
static size_t block_room(const struct ring_block *block)
{
    size_t taken = block->size + (block->chunk_count + 1) * sizeof(struct mark);
    size_t capacity = block->slot_count * sizeof(struct mark);
    return capacity > taken ? capacity - taken : 0;
}

static void link_newest(struct ring *ring, struct ring_block *block)
{
    ring->newest = block;
    if (block->older)
        block->older->newer = block;
    else
        ring->oldest = block;
}

static struct ring_block *add_block(struct ring *ring, size_t min_bytes)
{
    size_t bytes = MAX(MAX(BLOCK_MIN_BYTES, min_bytes), MIN(2 * ring->memory_bytes, BLOCK_MAX_BYTES));
    size_t slot_count = howmany(bytes, sizeof(struct mark)) + 1;
    struct ring_block *block = malloc(block_bytes(slot_count));
    if (!block)
        return NULL;
    *block = (struct ring_block){
        .older = ring->newest, .start = ring->end, .first_seq = ring->last_seq + 1, .slot_count = slot_count
    };
    link_newest(ring, block);
    ring->memory_bytes += block_bytes(slot_count);
    return block;
}

uint8_t *ring_reserve(struct ring *ring, size_t min_bytes, size_t *room_bytes)
{
    struct ring_block *block = ring->newest;
    if (!block || block_room(block) < min_bytes)
        block = add_block(ring, min_bytes);
    if (!block)
        return NULL;
    *room_bytes = MIN(block_room(block), RING_CHUNK_MAX_BYTES);
    return (uint8_t *)block->slots + block->size;
}

void ring_commit(struct ring *ring, size_t size, bool is_stderr)
{
    struct ring_block *block = ring->newest;
    block->size += size;
    block->chunk_count++;
    block->slots[block->slot_count - block->chunk_count] = (struct mark){ (uint32_t)block->size, is_stderr };
    ring->end += size;
    ring->last_seq++;
}

/* The first chunk that ends after the position. */
static size_t find_chunk(const struct ring_block *block, size_t position)
{
    size_t low = 0;
    size_t high = block->chunk_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (mark_of(block, middle).end <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t ring_read(const struct ring *ring, uint64_t offset, size_t max_bytes, struct ring_chunk *out, size_t out_max)
{
    /* Readers are mostly near the end. */
    const struct ring_block *block = ring->newest;
    while (block && block->start > offset)
        block = block->older;

    size_t count = 0;
    for (; block; block = block->newer) {
        size_t position = offset > block->start ? (size_t)(offset - block->start) : 0;
        for (size_t chunk = find_chunk(block, position); chunk < block->chunk_count; chunk++) {
            struct mark mark = mark_of(block, chunk);
            size_t size = mark.end - position;
            if (count == out_max || !max_bytes || (size > max_bytes && count))
                return count;
            size = MIN(size, max_bytes);
            out[count++] = (struct ring_chunk){
                .bytes = { (const uint8_t *)block->slots + position, size },
                .seq = block->first_seq + chunk,
                .is_stderr = mark.is_stderr,
            };
            position += size;
            max_bytes -= size;
        }
    }
    return count;
}

bool ring_can_drop(const struct ring *ring, uint64_t offset)
{
    return ring->oldest && ring->oldest->start + ring->oldest->size <= offset;
}

void ring_drop(struct ring *ring)
{
    struct ring_block *block = ring->oldest;
    ring->start += block->size;
    ring->memory_bytes -= block_bytes(block->slot_count);
    ring->oldest = block->newer;
    if (ring->oldest)
        ring->oldest->older = NULL;
    else
        ring->newest = NULL;
    free(block);
}

void ring_shrink(struct ring *ring)
{
    struct ring_block *block = ring->newest;
    if (!block)
        return;
    size_t byte_slots = howmany(block->size, sizeof(struct mark));
    memmove(&block->slots[byte_slots], &block->slots[block->slot_count - block->chunk_count],
            block->chunk_count * sizeof(struct mark));
    ring->memory_bytes -= block_bytes(block->slot_count);
    block->slot_count = byte_slots + block->chunk_count;
    ring->memory_bytes += block_bytes(block->slot_count);

    struct ring_block *smaller = realloc(block, block_bytes(block->slot_count));
    if (smaller)
        link_newest(ring, smaller);
}

void ring_clear(struct ring *ring)
{
    while (ring->oldest)
        ring_drop(ring);
}

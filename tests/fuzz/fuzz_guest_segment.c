/* Whatever is read from a segment of retained output is written as the same bytes. */
#include "guest/stream/segment.h"
#include "lib/cleanup.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static void expect(struct reader *in, const uint8_t *bytes, size_t size)
{
    struct span found;
    bool is_there = reader_span(in, size, &found);
    assert(is_there && memcmp(found.data, bytes, size) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(ring_clear) struct ring ring = { 0 };
    if (segment_parse((struct span){ data, size }, 3, &ring) < 0)
        return 0;
    assert(ring.start == 3 * SEGMENT_BYTES && ring.end - ring.start <= SEGMENT_BYTES);

    struct reader in = reader_of(data, size);
    struct ring_chunk chunk;
    for (uint64_t offset = ring.start; ring_read(&ring, offset, SIZE_MAX, &chunk, 1); offset += chunk.bytes.size) {
        uint8_t prefix[SEGMENT_PREFIX_MAX_BYTES];
        expect(&in, prefix, segment_prefix(&chunk, offset, prefix));
        expect(&in, chunk.bytes.data, chunk.bytes.size);
    }
    return 0;
}

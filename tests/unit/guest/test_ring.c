/* The ring against a plain array, and the same output after a trip through the disk. */
#include "guest/stream/journal.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "tests/unit/unit.h"

#include <limits.h>
#include <sys/param.h>

#define MODEL_CHUNKS 1500

static uint64_t chunk_starts[MODEL_CHUNKS + 2]; /* By seq. */

static uint8_t byte_at(uint64_t offset)
{
    return (uint8_t)(offset * 2654435761U >> 13);
}

static size_t below(size_t limit)
{
    return (size_t)random() % limit;
}

static struct ring_chunk add_chunk(struct ring *ring, size_t size)
{
    size_t room_bytes = 0;
    uint8_t *room = ring_reserve(ring, size, &room_bytes);
    assert_true(room_bytes >= size);
    for (size_t i = 0; i < size; i++)
        room[i] = byte_at(ring->end + i);
    struct ring_chunk chunk = { { room, size }, ring->last_seq + 1, (ring->last_seq + 1) % 3 == 0 };
    chunk_starts[chunk.seq] = ring->end;
    chunk_starts[chunk.seq + 1] = ring->end + size;
    ring_commit(ring, size, chunk.is_stderr);
    return chunk;
}

static void check_read(const struct ring *ring, uint64_t offset, size_t max_bytes)
{
    struct ring_chunk chunks[8];
    size_t count = ring_read(ring, offset, max_bytes, chunks, ARRAY_SIZE(chunks));
    assert_int_equal(count > 0, offset < ring->end);
    uint64_t at = offset;
    for (size_t i = 0; i < count; i++) {
        const struct ring_chunk *chunk = &chunks[i];
        assert_in_range(at, chunk_starts[chunk->seq], chunk_starts[chunk->seq + 1] - 1);
        assert_int_equal(chunk->is_stderr, chunk->seq % 3 == 0);
        assert_int_equal(chunk->bytes.data[0], byte_at(at));
        at += chunk->bytes.size;
        assert_int_equal(chunk->bytes.data[chunk->bytes.size - 1], byte_at(at - 1));
        assert_true(at == chunk_starts[chunk->seq + 1] || (count == 1 && chunk->bytes.size == max_bytes));
    }
    assert_true(at - offset <= max_bytes);
}

static void any_read_matches_what_was_written(void **state)
{
    (void)state;
    srandom(1);
    CLEANUP(ring_clear) struct ring ring = { 0 };
    for (int i = 0; i < MODEL_CHUNKS; i++) {
        add_chunk(&ring, 1 + below(below(4) ? 40 : RING_CHUNK_MAX_BYTES));
        if (below(50) == 0)
            ring_shrink(&ring);
        while (ring.memory_bytes > 1000000 && ring_can_drop(&ring, ring.end))
            ring_drop(&ring);
        check_read(&ring, ring.start + below(ring.end - ring.start + 1), 1 + below(200000));
    }
    assert_true(ring.start > 0);
    ring_clear(&ring);
    assert_int_equal(ring.memory_bytes, 0);
    assert_int_equal(ring.start, ring.end);
}

static void a_block_with_a_held_byte_stays(void **state)
{
    (void)state;
    CLEANUP(ring_clear) struct ring ring = { 0 };
    assert_false(ring_can_drop(&ring, 0));
    add_chunk(&ring, 10);
    assert_false(ring_can_drop(&ring, 9));
    assert_true(ring_can_drop(&ring, 10));
}

static void a_short_output_shrinks_to_its_size(void **state)
{
    (void)state;
    CLEANUP(ring_clear) struct ring ring = { 0 };
    add_chunk(&ring, 3);
    add_chunk(&ring, 4);
    ring_shrink(&ring);
    assert_in_range(ring.memory_bytes, 7, 100);
    check_read(&ring, 1, 100);
}

/* Returns the offset that was reached. */
static uint64_t fill_journal(struct journal *journal, uint64_t size_bytes)
{
    CLEANUP(ring_clear) struct ring ring = { 0 };
    while (ring.end < size_bytes) {
        uint64_t offset = ring.end;
        struct ring_chunk chunk = add_chunk(&ring, MIN(60000, journal_room(offset)));
        journal_append(journal, &chunk, offset);
        ring_clear(&ring);
    }
    return ring.end;
}

static uint64_t recalled_start(const struct journal *journal, uint64_t offset, uint64_t end)
{
    CLEANUP(ring_clear) struct ring ring = { 0 };
    assert_true(journal_recall(journal, offset, end, &ring));
    check_read(&ring, MAX(offset, ring.start), 100000);
    return ring.start;
}

static void a_journal_keeps_the_newest_and_skips_what_is_torn(void **state)
{
    (void)state;
    char directory[] = "/tmp/berth-journal-XXXXXX";
    assert_non_null(mkdtemp(directory));
    struct journal *journal = journal_new(directory);
    uint64_t end = fill_journal(journal, JOURNAL_KEPT_BYTES + 3 * SEGMENT_BYTES + 1);
    assert_int_equal(journal_find_end(journal), end);

    char path[PATH_MAX];
    text_format(path, sizeof(path), "%s/2", directory);
    assert_int_equal(access(path, F_OK), -1);
    assert_int_equal(recalled_start(journal, 0, end), 3 * SEGMENT_BYTES);

    text_format(path, sizeof(path), "%s/7", directory);
    assert_int_equal(truncate(path, 70000), 0);
    assert_int_equal(recalled_start(journal, 7 * SEGMENT_BYTES + 59999, end), 7 * SEGMENT_BYTES);
    assert_int_equal(recalled_start(journal, 7 * SEGMENT_BYTES + 60000, end), 8 * SEGMENT_BYTES);
    journal_free(journal);
    assert_int_equal(fs_remove_tree(directory), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_read_matches_what_was_written),
        cmocka_unit_test(a_block_with_a_held_byte_stays),
        cmocka_unit_test(a_short_output_shrinks_to_its_size),
        cmocka_unit_test(a_journal_keeps_the_newest_and_skips_what_is_torn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

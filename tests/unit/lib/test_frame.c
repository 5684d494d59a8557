#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/frame.h"
#include "tests/unit/unit.h"

#define OLD_LINK UINT64_C(0x1122334455667788)
#define NEW_LINK UINT64_C(0x99aabbccddeeff01)
#define FORGED_LINK UINT64_C(0x0badbadbadbadbad)

static void frame_append(struct buffer *out, enum frame_type type, uint64_t link, const void *data, size_t size)
{
    struct frame frame = { .type = type, .link = link, .call = 1, .data = { data, size } };
    uint8_t header[FRAME_HEADER_BYTES];
    uint8_t trailer[FRAME_TRAILER_BYTES];
    frame_write_header(&frame, header);
    frame_write_trailer(&frame, trailer);
    assert_int_equal(buffer_append(out, header, sizeof(header)), 0);
    assert_int_equal(buffer_append(out, data, size), 0);
    assert_int_equal(buffer_append(out, trailer, sizeof(trailer)), 0);
}

static void a_frame_arrives_whole_or_not_at_all(void **state)
{
    (void)state;
    CLEANUP(buffer_clear) struct buffer bytes = { 0 };
    frame_append(&bytes, FRAME_CALL, OLD_LINK, "hello", 5);
    struct frame frame;
    for (size_t size = 0; size < bytes.size; size++) {
        struct reader in = reader_of(bytes.data, size);
        assert_int_equal(frame_read(&in, OLD_LINK, &frame), -EAGAIN);
        assert_int_equal(in.left, size);
    }
    struct reader in = reader_of(bytes.data, bytes.size);
    assert_int_equal(frame_read(&in, OLD_LINK, &frame), 0);
    assert_int_equal(frame.data.size, 5);
    assert_memory_equal(frame.data.data, "hello", 5);
    assert_int_equal(in.left, 0);
}

static void an_oversize_frame_is_not_waited_for(void **state)
{
    (void)state;
    uint8_t header[FRAME_HEADER_BYTES];
    struct frame frame = { .type = FRAME_REPLY, .link = OLD_LINK, .data.size = FRAME_PAYLOAD_MAX_BYTES + 1 };
    frame_write_header(&frame, header);
    struct reader in = reader_of(header, sizeof(header));
    assert_int_equal(frame_read(&in, OLD_LINK, &frame), -EAGAIN);
    assert_true(in.left < sizeof(header));
}

/* The frame that is cut carries a forged conversation, as an uploaded file might. */
static void a_cut_at_any_byte_loses_only_that_frame(void **state)
{
    (void)state;
    static const uint8_t padding[FRAME_MAX_BYTES];
    CLEANUP(buffer_clear) struct buffer forged = { 0 };
    frame_append(&forged, FRAME_SYNC, FORGED_LINK, NULL, 0);
    frame_append(&forged, FRAME_CALL, FORGED_LINK, "forged", 6);
    CLEANUP(buffer_clear) struct buffer whole = { 0 };
    frame_append(&whole, FRAME_CALL, OLD_LINK, forged.data, forged.size);

    for (size_t cut = 0; cut < whole.size; cut++) {
        CLEANUP(buffer_clear) struct buffer bytes = { 0 };
        buffer_append(&bytes, whole.data, cut);
        frame_append(&bytes, FRAME_SYNC, NEW_LINK, NULL, 0);
        buffer_append(&bytes, padding, sizeof(padding));
        frame_append(&bytes, FRAME_SYNC, NEW_LINK, NULL, 0);
        frame_append(&bytes, FRAME_CALL, NEW_LINK, "next", 4);

        uint64_t link = OLD_LINK;
        unsigned calls = 0;
        struct reader in = reader_of(bytes.data, bytes.size);
        for (struct frame frame; frame_read(&in, link, &frame) == 0;) {
            assert_true(frame.link == NEW_LINK);
            link = frame.link;
            calls += frame.type == FRAME_CALL;
        }
        assert_int_equal(calls, 1);
        assert_int_equal(in.left, 0);
    }
}

static void a_buffer_is_a_queue(void **state)
{
    (void)state;
    CLEANUP(buffer_clear) struct buffer queue = { 0 };
    unsigned seed = 1;
    uint8_t next_in = 0;
    uint8_t next_out = 0;
    for (int round = 0; round < 2000; round++) {
        for (int count = rand_r(&seed) % 300; count > 0; count--, next_in++)
            assert_int_equal(buffer_append(&queue, &next_in, 1), 0);
        size_t taken = (size_t)rand_r(&seed) % (queue.size + 1);
        for (size_t i = 0; i < taken; i++)
            assert_int_equal(queue.data[i], next_out++);
        buffer_consume(&queue, taken);
    }
    assert_true(queue.capacity < 8192);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_arrives_whole_or_not_at_all),
        cmocka_unit_test(an_oversize_frame_is_not_waited_for),
        cmocka_unit_test(a_cut_at_any_byte_loses_only_that_frame),
        cmocka_unit_test(a_buffer_is_a_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

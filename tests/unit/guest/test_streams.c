/* Repeated calls and flow control, on real pipes and the real loop. The uplink needs a VM, so here it is a fake that
 * keeps the last reply. */
#include "guest/link/uplink.h"
#include "guest/stream/feed.h"
#include "guest/stream/intake.h"
#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/message.h"
#include "tests/unit/unit.h"

#include <fcntl.h>

#define MIB ((uint64_t)1024 * 1024)

static struct {
    size_t count;
    Guest__Reply *reply;
    size_t data_bytes;
} sent;
static uint64_t steady_ms;
static struct error err;

void uplink_reply(uint64_t link, uint64_t call, struct span message, const struct span *data, size_t data_count)
{
    (void)link, (void)call;
    sent.count++;
    message_free(sent.reply);
    sent.reply = guest__reply__unpack(NULL, message.size, message.data);
    sent.data_bytes = 0;
    for (size_t i = 0; i < data_count; i++)
        sent.data_bytes += data[i].size;
}

uint64_t uplink_steady_ms(void)
{
    return steady_ms;
}

static struct call *receive(const Guest__Request *request, const char *data)
{
    uint8_t packed[256];
    size_t size = guest__request__pack(request, packed);
    return call_accept(&(struct frame){ .message = { packed, size }, .data = { (const uint8_t *)data, strlen(data) } });
}

static void a_once_call_acts_once_however_it_is_repeated(void **state)
{
    (void)state;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.once = 7;
    sent.count = 0;
    struct call *first = receive(&request, "");
    assert_null(receive(&request, ""));
    assert_int_equal(sent.count, 0);
    call_finish(first, error_set(&err, -ENOSPC, "full"), &err);
    assert_int_equal(sent.count, 2);
    assert_null(receive(&request, ""));
    assert_int_equal(sent.count, 3);
    assert_int_equal(sent.reply->failure->kind, GUEST__FAILURE__KIND__NO_SPACE);

    /* One that was turned away did not act. */
    request.once = 8;
    call_finish(receive(&request, ""), -EAGAIN, &err);
    struct call *again = receive(&request, "");
    assert_non_null(again);
    call_finish(again, 0, NULL);
}

static const Guest__Reply *give(struct intake *intake, uint64_t writer, uint64_t offset, const char *data, bool is_last)
{
    Guest__Write write = GUEST__WRITE__INIT;
    write.writer = writer;
    write.offset = offset;
    write.close = is_last;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_WRITE;
    request.write = &write;
    assert_int_equal(intake_write(intake, receive(&request, data), &err), 0);
    return sent.reply;
}

static void input_is_taken_once_and_in_order(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    CLEANUP(intake_clear) struct intake intake;
    intake_init(&intake);
    intake_open(&intake, ends[1], INTAKE_PIPE);

    assert_int_equal(give(&intake, 1, 0, "abc", false)->written->offset, 3);
    assert_int_equal(give(&intake, 1, 0, "ab", false)->written->offset, 3);
    assert_int_equal(give(&intake, 1, 9, "early", true)->written->offset, 3);
    assert_int_equal(give(&intake, 2, 0, "-", false)->written->offset, 1);
    assert_int_equal(give(&intake, 1, 2, "cde", true)->written->offset, 5);
    assert_int_equal(give(&intake, 1, 2, "cde", true)->written->offset, 5);
    assert_int_equal(give(&intake, 2, 1, "late", false)->failure->kind, GUEST__FAILURE__KIND__CONFLICT);

    char taken[16] = { 0 };
    assert_int_equal(read(ends[0], taken, sizeof(taken)), 6);
    assert_string_equal(taken, "abc-de");
    assert_int_equal(read(ends[0], taken, sizeof(taken)), 0);
    close(ends[0]);
}

static bool has_expired;

static void note_expiry(struct lapse *lapse)
{
    (void)lapse;
    has_expired = true;
}

static void nothing_lapses_until_the_link_has_been_up_for_as_long(void **state)
{
    (void)state;
    struct lapse lapse = { .expired = note_expiry };
    lapse_renew(&lapse, 1);
    for (int i = 0; i < 5; i++)
        assert_int_equal(event_loop_turn(), 0);
    assert_false(has_expired);

    steady_ms = 1;
    for (int i = 0; i < 5 && !has_expired; i++)
        assert_int_equal(event_loop_turn(), 0);
    assert_true(has_expired);
    steady_ms = 0;
}

struct source {
    struct feed feed;
    int fd;
};

static void ignore_output(struct feed *feed)
{
    (void)feed;
}

static void source_open(struct source *source)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    source->fd = ends[1];
    feed_init(&source->feed, 1);
    source->feed.stirred = ignore_output;
    feed_start(&source->feed, ends[0], -1);
}

static void source_clear(struct source *source)
{
    closep(&source->fd);
    feed_clear(&source->feed);
}

/* Until the feed has that much, or holds its source up. */
static void produce(struct source *source, uint64_t end)
{
    static const char block[32 * 1024];
    while (source->feed.ring.end < end && !source->feed.is_throttled) {
        assert_int_equal(write(source->fd, block, sizeof(block)), sizeof(block));
        uint64_t reached = source->feed.ring.end + sizeof(block);
        while (source->feed.ring.end < reached && !source->feed.is_throttled)
            assert_int_equal(event_loop_turn(), 0);
    }
}

static const Guest__Output *ask(struct source *source, uint64_t reader, uint64_t offset, uint32_t epoch)
{
    Guest__Read read = GUEST__READ__INIT;
    read.reader = reader;
    read.offset = offset;
    read.epoch = epoch;
    read.max_bytes = GUEST_CHUNK_BYTES;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_READ;
    request.read = &read;
    assert_int_equal(feed_read(&source->feed, receive(&request, ""), &err), 0);
    return sent.reply->output;
}

static void consume(struct source *source, uint64_t end)
{
    for (uint64_t offset = 0; offset < end; offset += sent.data_bytes) {
        produce(source, end);
        assert_int_equal(ask(source, 1, offset, 0)->gap, GUEST__OUTPUT__GAP__NONE);
    }
}

static void the_slowest_reader_holds_the_source_even_just_after_leaving(void **state)
{
    (void)state;
    CLEANUP(source_clear) struct source source;
    source_open(&source);
    ask(&source, 1, 0, 0);
    produce(&source, 20 * MIB);
    assert_in_range(source.feed.ring.end, MIB, MIB + RING_CHUNK_MAX_BYTES);

    ask(&source, 2, source.feed.ring.end, 0);
    assert_true(source.feed.is_throttled);
    feed_hold(&source.feed, &(Guest__Hold){ .reader = 2, .release = true });
    feed_hold(&source.feed, &(Guest__Hold){ .reader = 1, .release = true });
    assert_true(source.feed.is_throttled);
    ask(&source, 3, MIB, 0);
    assert_false(source.feed.is_throttled);
}

static void history_is_kept_and_what_is_older_is_a_gap(void **state)
{
    (void)state;
    CLEANUP(source_clear) struct source source;
    source_open(&source);
    consume(&source, 20 * MIB);
    assert_int_equal(ask(&source, 2, 14 * MIB, 1)->gap, GUEST__OUTPUT__GAP__NONE);

    const Guest__Output *output = ask(&source, 2, MIB, 1);
    assert_int_equal(output->gap, GUEST__OUTPUT__GAP__OUT_OF_WINDOW);
    assert_in_range(output->offset, 12 * MIB, 14 * MIB);
    assert_int_equal(ask(&source, 2, 21 * MIB, 1)->gap, GUEST__OUTPUT__GAP__OUT_OF_WINDOW);
    assert_int_equal(ask(&source, 2, 14 * MIB, 2)->gap, GUEST__OUTPUT__GAP__OTHER_EPOCH);
}

static void finish(struct source *source, uint64_t end)
{
    source_open(source);
    produce(source, end);
    closep(&source->fd);
    feed_detach(&source->feed);
    feed_end(&source->feed, NULL);
    holds_clear(&source->feed.holds);
}

static void a_flood_evicts_large_ended_output_before_small(void **state)
{
    (void)state;
    CLEANUP(source_clear) struct source small;
    CLEANUP(source_clear) struct source large;
    CLEANUP(source_clear) struct source flood;
    finish(&small, 1);
    finish(&large, 7 * MIB);
    source_open(&flood);
    consume(&flood, 20 * MIB);

    assert_int_equal(small.feed.ring.start, 0);
    assert_in_range(large.feed.ring.memory_bytes, 3 * MIB, 5 * MIB);
    assert_true(flood.feed.ring.memory_bytes > 7 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_once_call_acts_once_however_it_is_repeated),
        cmocka_unit_test(input_is_taken_once_and_in_order),
        cmocka_unit_test(nothing_lapses_until_the_link_has_been_up_for_as_long),
        cmocka_unit_test(the_slowest_reader_holds_the_source_even_just_after_leaving),
        cmocka_unit_test(history_is_kept_and_what_is_older_is_a_gap),
        cmocka_unit_test(a_flood_evicts_large_ended_output_before_small),
    };
    return event_loop_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}

/* The guest here is a fake, played by the test over a socket pair, so that it can misbehave on cue. */
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/frame.h"
#include "lib/fs.h"
#include "services/vmm-worker/channel/channel.h"
#include "tests/unit/unit.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/socket.h>

#define PATIENCE_MS 60000

struct fake_guest {
    int fd;
    uint64_t link;
    struct buffer in;
};

struct outcome {
    sem_t ended;
    struct error failure;
    char text[32];
};

static struct span span_of(const char *text)
{
    return (struct span){ (const uint8_t *)text, strlen(text) };
}

static void guest_clear(struct fake_guest *guest)
{
    closep(&guest->fd);
    buffer_clear(&guest->in);
}

/* Its spans last until the next one. */
static struct frame guest_receive(struct fake_guest *guest)
{
    for (;;) {
        struct reader reader = reader_of(guest->in.data, guest->in.size);
        struct frame frame;
        int r = frame_read(&reader, guest->link, &frame);
        buffer_consume(&guest->in, guest->in.size - reader.left);
        if (r == 0)
            return frame;
        assert_true(deadline_poll(deadline_in(PATIENCE_MS), guest->fd, POLLIN) > 0);
        ssize_t got = read(guest->fd, buffer_reserve(&guest->in, 65536), 65536);
        assert_true(got > 0);
        buffer_commit(&guest->in, (size_t)got);
    }
}

static void guest_send(struct fake_guest *guest, enum frame_type type, uint64_t call, const char *text)
{
    struct frame frame = { type, guest->link, call, .data = span_of(text) };
    uint8_t bytes[128];
    frame_write_header(&frame, bytes);
    frame_write_trailer(&frame, mempcpy(bytes + FRAME_HEADER_BYTES, text, frame.data.size));
    size_t size = FRAME_HEADER_BYTES + frame.data.size + FRAME_TRAILER_BYTES;
    assert_int_equal(fd_write_all(guest->fd, bytes, size, deadline_in(PATIENCE_MS)), 0);
}

static void *guest_greet(void *argument)
{
    struct fake_guest *guest = argument;
    guest->link = guest_receive(guest).link;
    guest_send(guest, FRAME_SYNC, 1, "");
    return NULL;
}

static void guest_connect(struct fake_guest *guest, struct channel *channel)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    closep(&guest->fd);
    guest->fd = ends[1];
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, guest_greet, guest), 0);
    struct error err = { 0 };
    assert_int_equal(channel_connect(channel, ends[0], deadline_in(PATIENCE_MS), &err), 0);
    pthread_join(thread, NULL);
}

static uint64_t guest_expect(struct fake_guest *guest, const char *text)
{
    struct frame frame;
    do
        frame = guest_receive(guest);
    while (frame.type == FRAME_SYNC);
    assert_int_equal(frame.data.size, strlen(text));
    assert_memory_equal(frame.data.data, text, strlen(text));
    return frame.call;
}

static void on_done(void *context, struct span message, struct span data, const struct error *failure)
{
    (void)message;
    struct outcome *outcome = context;
    if (failure)
        outcome->failure = *failure;
    else
        memcpy(outcome->text, data.data, data.size);
    sem_post(&outcome->ended);
}

static void relay(struct channel *channel, const char *text, uint64_t timeout_ms, struct outcome *outcome)
{
    *outcome = (struct outcome){ 0 };
    sem_init(&outcome->ended, 0, 0);
    struct channel_call call = {
        .data = span_of(text), .label = text, .deadline = deadline_in(timeout_ms), .done = on_done, .context = outcome
    };
    struct error err = { 0 };
    assert_int_equal(channel_relay(channel, &call, &err), 0);
}

static void unanswered_calls_go_again_in_order(void **state)
{
    (void)state;
    CLEANUP(channel_freep) struct channel *channel = channel_new();
    CLEANUP(guest_clear) struct fake_guest guest = { .fd = -1 };
    struct outcome first, second, third;
    relay(channel, "one", PATIENCE_MS, &first);
    guest_connect(&guest, channel);
    channel_set_gate(channel, true);
    relay(channel, "two", PATIENCE_MS, &second);
    relay(channel, "three", PATIENCE_MS, &third);
    guest_expect(&guest, "one");
    guest_send(&guest, FRAME_REPLY, guest_expect(&guest, "two"), "2");
    guest_expect(&guest, "three");
    sem_wait(&second.ended);

    /* The guest is left waiting for most of a large frame, so only a padded greeting gets through. */
    uint8_t header[FRAME_HEADER_BYTES];
    frame_write_header(&(struct frame){ FRAME_CALL, guest.link, 9, .data.size = 400000 }, header);
    buffer_append(&guest.in, header, sizeof(header));
    guest_connect(&guest, channel);
    channel_set_gate(channel, true);

    guest_send(&guest, FRAME_REPLY, 12345, "unasked");
    guest_send(&guest, FRAME_REPLY, guest_expect(&guest, "one"), "1");
    guest_send(&guest, FRAME_REPLY, guest_expect(&guest, "three"), "3");
    sem_wait(&first.ended);
    sem_wait(&third.ended);
    assert_string_equal(first.text, "1");
    assert_string_equal(second.text, "2");
    assert_string_equal(third.text, "3");
}

static void a_shut_gate_holds_clients_but_not_the_worker(void **state)
{
    (void)state;
    CLEANUP(channel_freep) struct channel *pooled = channel_new();
    struct channel *channel = channel_new();
    CLEANUP(guest_clear) struct fake_guest guest = { .fd = -1 };
    struct error err = { 0 };
    guest_connect(&guest, pooled);
    assert_int_equal(channel_move(pooled, channel, &err), 0);
    assert_false(channel_is_connected(pooled));

    struct outcome late, revoked, deleted;
    relay(channel, "late", 1, &late);
    relay(channel, "revoked", PATIENCE_MS, &revoked);
    relay(channel, "deleted", PATIENCE_MS, &deleted);
    Guest__Request request = GUEST__REQUEST__INIT;
    assert_int_equal(channel_ask(channel, &request, NULL, deadline_in(1), &err), -ETIMEDOUT);
    guest_expect(&guest, "");

    sem_wait(&late.ended);
    assert_int_equal(late.failure.kind, ERROR_TIMEOUT);
    channel_fail(channel, "revoked", &(struct error){ .kind = ERROR_FORBIDDEN });
    assert_int_equal(revoked.failure.kind, ERROR_FORBIDDEN);
    channel_freep(&channel);
    assert_int_equal(deleted.failure.kind, ERROR_NOT_FOUND);
}

static void on_break(void *broken)
{
    sem_post(broken);
}

static void a_guest_that_hangs_up_is_noticed(void **state)
{
    (void)state;
    sem_t broken;
    sem_init(&broken, 0, 0);
    CLEANUP(channel_freep) struct channel *channel = channel_new();
    struct fake_guest guest = { .fd = -1 };
    channel_on_break(channel, on_break, &broken);
    guest_connect(&guest, channel);
    assert_true(channel_is_connected(channel));
    guest_clear(&guest);

    struct error err = { 0 };
    Guest__Request request = GUEST__REQUEST__INIT;
    assert_true(channel_ask(channel, &request, NULL, deadline_in(PATIENCE_MS), &err) < 0);
    assert_int_equal(err.kind, ERROR_UNAVAILABLE);
    sem_wait(&broken);
    assert_false(channel_is_connected(channel));
}

static void on_dropped(void *count, struct span message, struct span data, const struct error *failure)
{
    (void)message, (void)data;
    *(unsigned *)count += failure != NULL;
}

static void what_waits_for_a_silent_guest_is_bounded(void **state)
{
    (void)state;
    static const uint8_t payload[FRAME_PAYLOAD_MAX_BYTES];
    struct channel *channel = channel_new();
    unsigned queued = 0;
    unsigned dropped = 0;
    struct channel_call call = { .data = { payload, sizeof(payload) },
                                 .deadline = deadline_in(PATIENCE_MS),
                                 .done = on_dropped,
                                 .context = &dropped };
    struct error err = { 0 };
    while (queued < 1000 && channel_relay(channel, &call, &err) == 0)
        queued++;
    assert_int_equal(err.kind, ERROR_RATE);
    assert_int_equal(queued, 64);
    channel_freep(&channel);
    assert_int_equal(dropped, queued);
}

static void calls_go_out_while_replies_are_held(void **state)
{
    (void)state;
    CLEANUP(channel_freep) struct channel *channel = channel_new();
    CLEANUP(guest_clear) struct fake_guest guest = { .fd = -1 };
    struct outcome outcomes[64];
    guest_connect(&guest, channel);
    channel_hold_replies(channel, true);
    channel_set_gate(channel, true);
    for (size_t i = 0; i < ARRAY_SIZE(outcomes); i++) {
        relay(channel, "ask", PATIENCE_MS, &outcomes[i]);
        guest_send(&guest, FRAME_REPLY, guest_expect(&guest, "ask"), "answer");
        sched_yield();
    }
    assert_int_equal(sem_trywait(&outcomes[0].ended), -1);

    channel_hold_replies(channel, false);
    for (size_t i = 0; i < ARRAY_SIZE(outcomes); i++) {
        sem_wait(&outcomes[i].ended);
        assert_string_equal(outcomes[i].text, "answer");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unanswered_calls_go_again_in_order),
        cmocka_unit_test(calls_go_out_while_replies_are_held),
        cmocka_unit_test(a_shut_gate_holds_clients_but_not_the_worker),
        cmocka_unit_test(a_guest_that_hangs_up_is_noticed),
        cmocka_unit_test(what_waits_for_a_silent_guest_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

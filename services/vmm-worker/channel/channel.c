/* A channel has a thread of its own while it has a connection or a call, so a suspended sandbox costs none. All I/O
 * is non-blocking and happens under the channel's lock. */
#include "services/vmm-worker/channel/channel.h"

#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/text.h"
#include "services/vmm-worker/channel/link.h"
#include "services/vmm-worker/channel/own_call.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#define CALLS_MAX 4096
#define QUEUED_MAX_BYTES ((size_t)32 * 1024 * 1024)
#define STACK_BYTES ((size_t)256 * 1024)
#define GREET_AGAIN_MS 500
#define GREET_AGAIN_MAX_MS 4000

struct call {
    TAILQ_ENTRY(call) entry;
    uint64_t number; /* On this connection. 0 until it has been sent. */
    bool was_sent;   /* On any connection. */
    bool is_own;
    char label[ID_SIZE];
    struct deadline deadline;
    channel_done_fn *done;
    void *context;
    size_t message_size;
    size_t data_size;
    uint8_t payload[];
};

TAILQ_HEAD(call_list, call);

struct channel {
    pthread_mutex_t lock;
    pthread_cond_t changed; /* The link's state, or the thread's. */
    struct link link;
    bool gate_is_open;
    bool holds_replies;
    void (*on_break)(void *context);
    void *break_context;
    struct call_list calls; /* In the order of arrival, which a repeat must keep. */
    size_t call_count;
    size_t queued_bytes;
    int kick_fd;              /* Wakes the thread. -1 while there is none. */
    struct deadline wakes_at; /* When the thread will next look by itself. */
};

static void kick(const struct channel *channel)
{
    if (channel->kick_fd >= 0)
        eventfd_write(channel->kick_fd, 1);
}

static void call_unlink(struct channel *channel, struct call *call)
{
    TAILQ_REMOVE(&channel->calls, call, entry);
    channel->call_count--;
    channel->queued_bytes -= call->message_size + call->data_size;
}

/* Fails the calls that `matches` picks. It takes the lock itself, since `done` runs without it. */
static void calls_fail(struct channel *channel, bool (*matches)(const struct call *, const void *),
                       const void *argument, const struct error *failure)
{
    struct call_list failed = TAILQ_HEAD_INITIALIZER(failed);
    {
        LOCK_SCOPE(&channel->lock);
        for (struct call *call = TAILQ_FIRST(&channel->calls), *next; call; call = next) {
            next = TAILQ_NEXT(call, entry);
            if (matches(call, argument)) {
                call_unlink(channel, call);
                TAILQ_INSERT_TAIL(&failed, call, entry);
            }
        }
    }
    for (struct call *call = TAILQ_FIRST(&failed), *next; call; call = next) {
        next = TAILQ_NEXT(call, entry);
        call->done(call->context, (struct span){ 0 }, (struct span){ 0 }, failure);
        free(call);
    }
}

static bool call_is_late(const struct call *call, const void *now)
{
    return call->deadline.at_ms <= ((const struct deadline *)now)->at_ms;
}

static bool call_is_stranded(const struct call *call, const void *channel)
{
    return call->is_own && !((const struct channel *)channel)->link.is_synced;
}

static bool call_is_labelled(const struct call *call, const void *label)
{
    return !call->is_own && (!label || strcmp(call->label, label) == 0);
}

static bool call_was_sent(const struct call *call, const void *unused)
{
    (void)unused;
    return !call->is_own && call->was_sent;
}

static void own_calls_fail(struct channel *channel)
{
    static const struct error lost = { ERROR_UNAVAILABLE, "the connection to the guest was lost" };
    calls_fail(channel, call_is_stranded, channel, &lost);
}

static void connection_drop(struct channel *channel)
{
    link_close(&channel->link);
    channel->gate_is_open = false;
    struct call *call;
    TAILQ_FOREACH (call, &channel->calls, entry)
        call->number = 0;
    pthread_cond_broadcast(&channel->changed);
    kick(channel);
}

/* Sends what the socket will take. A failure shows as the end of the input, on the thread. */
static void calls_send(struct channel *channel)
{
    if (!link_flush(&channel->link) || !channel->link.is_synced)
        return;
    struct call *call;
    TAILQ_FOREACH (call, &channel->calls, entry) {
        if (call->number != 0 || !(call->is_own || channel->gate_is_open))
            continue;
        call->was_sent = true;
        call->number = link_queue_call(&channel->link, (struct span){ call->payload, call->message_size },
                                       (struct span){ call->payload + call->message_size, call->data_size });
        if (!link_flush(&channel->link))
            return;
    }
}

/* For all but the thread, which must hear of it when the socket is full. */
static void calls_send_or_kick(struct channel *channel)
{
    calls_send(channel);
    if (channel->link.out.size > 0)
        kick(channel);
}

/* The call that the frame answers, unlinked. NULL for a handshake, and for what nobody awaits. */
static struct call *frame_accept(struct channel *channel, const struct frame *frame)
{
    LOCK_SCOPE(&channel->lock);
    if (channel->link.fd < 0 || frame->link != channel->link.id)
        return NULL;
    if (frame->type == FRAME_SYNC) {
        channel->link.is_synced = true;
        pthread_cond_broadcast(&channel->changed);
    }
    if (frame->type != FRAME_REPLY || frame->call == 0)
        return NULL;

    struct call *call;
    TAILQ_FOREACH_REVERSE (call, &channel->calls, call_list, entry) {
        if (call->number == frame->call) {
            call_unlink(channel, call);
            break;
        }
    }
    return call;
}

/* False if the other end has just broken the connection. */
static bool input_fill(struct channel *channel, struct link_input *input)
{
    LOCK_SCOPE(&channel->lock);
    while (channel->holds_replies)
        pthread_cond_wait(&channel->changed, &channel->lock);
    if (channel->link.fd < 0 || link_receive(&channel->link, input))
        return true;
    connection_drop(channel);
    return false;
}

static void replies_deliver(struct channel *channel, struct link_input *input)
{
    if (!input_fill(channel, input)) {
        buffer_clear(&input->bytes);
        own_calls_fail(channel);
        if (channel->on_break)
            channel->on_break(channel->break_context);
        return;
    }
    struct reader reader = reader_of(input->bytes.data, input->bytes.size);
    size_t answered_bytes = 0, unasked_count = 0;
    for (struct frame frame; frame_read(&reader, input->link_id, &frame) == 0;) {
        CLEANUP(freep) struct call *call = frame_accept(channel, &frame);
        if (!call) {
            unasked_count++;
            continue;
        }
        answered_bytes += FRAME_HEADER_BYTES + frame.message.size + frame.data.size + FRAME_TRAILER_BYTES;
        call->done(call->context, frame.message, frame.data, NULL);
    }
    size_t taken_bytes = input->bytes.size - reader.left;
    link_note_waste(input, taken_bytes - answered_bytes, unasked_count);
    buffer_consume(&input->bytes, taken_bytes);
}

/* Says what to wait for next. False when there is nothing left to do, and the thread has been signed off. */
static bool thread_plan(struct channel *channel, struct link_input *input, struct pollfd waits[2], int *timeout_ms)
{
    LOCK_SCOPE(&channel->lock);
    if (channel->link.fd < 0 && channel->call_count == 0) {
        closep(&channel->kick_fd);
        pthread_cond_broadcast(&channel->changed);
        return false;
    }
    calls_send(channel);
    if (channel->queued_bytes < LINK_SMALL_BYTES)
        link_trim(&channel->link, input);

    bool rests = !deadline_passed(link_rests_until(input));
    channel->wakes_at = rests ? link_rests_until(input) : (struct deadline){ UINT64_MAX };
    const struct call *call;
    TAILQ_FOREACH (call, &channel->calls, entry)
        channel->wakes_at = deadline_earlier(channel->wakes_at, call->deadline);
    *timeout_ms = deadline_left_ms(channel->wakes_at);
    waits[0] = (struct pollfd){ channel->link.fd, (rests ? 0 : POLLIN) | (channel->link.out.size > 0 ? POLLOUT : 0) };
    waits[1] = (struct pollfd){ channel->kick_fd, POLLIN };
    return true;
}

static void *thread_run(void *argument)
{
    static const struct error late = { ERROR_TIMEOUT, "the guest did not answer in time" };
    struct channel *channel = argument;
    struct link_input input = { 0 };
    struct pollfd waits[2];
    for (int timeout_ms; thread_plan(channel, &input, waits, &timeout_ms);) {
        poll(waits, ARRAY_SIZE(waits), timeout_ms);
        eventfd_t kicks;
        if (waits[1].revents)
            eventfd_read(waits[1].fd, &kicks);
        if (waits[0].revents & ~POLLOUT)
            replies_deliver(channel, &input);
        struct deadline now = deadline_in(0);
        calls_fail(channel, call_is_late, &now, &late);
    }
    buffer_clear(&input.bytes);
    return NULL;
}

static int thread_ensure(struct channel *channel, struct error *err)
{
    if (channel->kick_fd >= 0)
        return 0;
    CLEANUP(closep) int kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (kick_fd < 0)
        return error_errno(err, -errno, "cannot open the guest's channel");

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    int failure = pthread_create(&thread, &attributes, thread_run, channel);
    pthread_attr_destroy(&attributes);
    if (failure)
        return error_errno(err, -failure, "cannot start the thread of the guest's channel");
    channel->kick_fd = take_fd(&kick_fd);
    return 0;
}

struct channel *channel_new(void)
{
    struct channel *channel = malloc(sizeof(*channel));
    if (!channel)
        return NULL;
    *channel = (struct channel){ .link.fd = -1, .kick_fd = -1 };
    pthread_mutex_init(&channel->lock, NULL);
    pthread_cond_init(&channel->changed, NULL);
    TAILQ_INIT(&channel->calls);
    return channel;
}

void channel_freep(struct channel **pointer)
{
    static const struct error gone = { ERROR_NOT_FOUND, "the sandbox has been deleted" };
    struct channel *channel = TAKE(*pointer);
    if (!channel)
        return;
    channel_disconnect(channel);
    channel_fail(channel, NULL, &gone);
    {
        LOCK_SCOPE(&channel->lock);
        while (channel->kick_fd >= 0) {
            kick(channel);
            pthread_cond_wait(&channel->changed, &channel->lock);
        }
    }
    free(channel);
}

static int handshake(struct channel *channel, struct deadline deadline, struct error *err)
{
    uint64_t pause_ms = GREET_AGAIN_MS;
    struct deadline again = deadline_in(pause_ms);
    link_queue_greeting(&channel->link, false);
    while (!channel->link.is_synced) {
        if (channel->link.fd < 0)
            return error_set(err, -ECONNRESET, "the guest's channel closed before its daemon answered");
        if (deadline_passed(deadline))
            return error_set(err, -ETIMEDOUT, "the guest's daemon did not answer in time");
        if (deadline_passed(again)) {
            /* The daemon may be waiting for the rest of a frame that was cut. */
            if (channel->link.out.size == 0)
                link_queue_greeting(&channel->link, true);
            pause_ms = pause_ms < GREET_AGAIN_MAX_MS ? 2 * pause_ms : pause_ms;
            again = deadline_in(pause_ms);
        }
        calls_send_or_kick(channel);
        deadline_cond_wait(deadline_earlier(again, deadline), &channel->changed, &channel->lock);
    }
    return 0;
}

int channel_connect(struct channel *channel, int fd, struct deadline deadline, struct error *err)
{
    channel_disconnect(channel);
    LOCK_SCOPE(&channel->lock);
    link_open(&channel->link, fd);
    int r = thread_ensure(channel, err);
    kick(channel);
    if (r == 0)
        r = handshake(channel, deadline, err);
    if (r < 0)
        connection_drop(channel);
    return r;
}

/* Takes the connection as it is, without closing it. */
static struct link connection_take(struct channel *channel)
{
    LOCK_SCOPE(&channel->lock);
    struct link link = channel->link;
    channel->link = (struct link){ .fd = -1 };
    connection_drop(channel);
    return link;
}

int channel_move(struct channel *from, struct channel *to, struct error *err)
{
    channel_disconnect(to);
    struct link link = connection_take(from);
    LOCK_SCOPE(&to->lock);
    to->link = link;
    int r = link.is_synced ? thread_ensure(to, err) : error_set(err, -ENOTCONN, "the guest's channel has closed");
    kick(to);
    if (r < 0)
        connection_drop(to);
    return r;
}

void channel_disconnect(struct channel *channel)
{
    struct link link = connection_take(channel);
    link_close(&link);
    own_calls_fail(channel);
}

void channel_on_break(struct channel *channel, void (*notify)(void *context), void *context)
{
    channel->on_break = notify;
    channel->break_context = context;
}

bool channel_is_connected(struct channel *channel)
{
    LOCK_SCOPE(&channel->lock);
    return channel->link.is_synced;
}

void channel_set_gate(struct channel *channel, bool is_open)
{
    LOCK_SCOPE(&channel->lock);
    channel->gate_is_open = is_open;
    calls_send_or_kick(channel);
}

void channel_hold_replies(struct channel *channel, bool holds)
{
    LOCK_SCOPE(&channel->lock);
    channel->holds_replies = holds;
    pthread_cond_broadcast(&channel->changed);
}

static struct call *call_new(const struct channel_call *wanted, bool is_own)
{
    struct call *call = malloc(sizeof(*call) + wanted->message.size + wanted->data.size);
    if (!call)
        return NULL;
    *call = (struct call){
        .is_own = is_own,
        .deadline = wanted->deadline,
        .done = wanted->done,
        .context = wanted->context,
        .message_size = wanted->message.size,
        .data_size = wanted->data.size,
    };
    text_copy(call->label, sizeof(call->label), wanted->label ? wanted->label : "");
    if (wanted->message.size > 0)
        memcpy(call->payload, wanted->message.data, wanted->message.size);
    if (wanted->data.size > 0)
        memcpy(call->payload + wanted->message.size, wanted->data.data, wanted->data.size);
    return call;
}

static int call_queue(struct channel *channel, const struct channel_call *wanted, bool is_own, struct error *err)
{
    size_t size = wanted->message.size + wanted->data.size;
    if (size > FRAME_PAYLOAD_MAX_BYTES)
        return error_refuse(err, ERROR_TOO_LARGE, "a call to a guest carries at most %zu bytes",
                            FRAME_PAYLOAD_MAX_BYTES);
    CLEANUP(freep) struct call *call = call_new(wanted, is_own);
    if (!call)
        return error_no_memory(err);

    LOCK_SCOPE(&channel->lock);
    if (is_own && !channel->link.is_synced)
        return error_refuse(err, ERROR_UNAVAILABLE, "there is no connection to the guest");
    if (!is_own && (channel->call_count >= CALLS_MAX || channel->queued_bytes + size > QUEUED_MAX_BYTES))
        return error_refuse(err, ERROR_RATE, "at most %d calls and %zu MiB may wait for one sandbox", CALLS_MAX,
                            QUEUED_MAX_BYTES >> 20);
    int r = thread_ensure(channel, err);
    if (r < 0)
        return r;

    struct call *queued = TAKE(call);
    TAILQ_INSERT_TAIL(&channel->calls, queued, entry);
    channel->call_count++;
    channel->queued_bytes += size;
    calls_send_or_kick(channel);
    if (wanted->deadline.at_ms < channel->wakes_at.at_ms)
        kick(channel);
    return 0;
}

int channel_relay(struct channel *channel, const struct channel_call *call, struct error *err)
{
    return call_queue(channel, call, false, err);
}

int channel_queue_own(struct channel *channel, const struct channel_call *call, struct error *err)
{
    return call_queue(channel, call, true, err);
}

void channel_fail(struct channel *channel, const char *label, const struct error *failure)
{
    calls_fail(channel, call_is_labelled, label, failure);
}

void channel_fail_sent(struct channel *channel, const struct error *failure)
{
    calls_fail(channel, call_was_sent, NULL, failure);
}

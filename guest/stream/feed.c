#include "guest/stream/feed.h"

#include "guest/stream/output.h"
#include "guest/stream/sink.h"
#include "lib/cleanup.h"
#include "lib/deadline.h"

#include <limits.h>
#include <sys/param.h>

#define MIB ((size_t)1024 * 1024)
#define RING_MIN_BYTES (8 * MIB)
#define RING_MAX_BYTES (64 * MIB)
#define LEAD_BYTES MIB
/* The most that a pipe holds, unless root has raised the limit. */
#define PIPE_MAX_BYTES MIB
/* An ended feed gives way to a live one up to this many times its size: a flood does not wipe out small results. */
#define ENDED_WEIGHT 16

static LIST_HEAD(, feed) feeds;
static size_t ring_max_bytes = RING_MIN_BYTES;
static size_t used_bytes;
static bool are_journals_stalled;

void feeds_init(uint64_t memory_bytes)
{
    ring_max_bytes = MIN(MAX(memory_bytes / 16, RING_MIN_BYTES), RING_MAX_BYTES);
}

static bool is_over_budget(void)
{
    return used_bytes > ring_max_bytes + ring_max_bytes / 2;
}

static void count_memory(struct feed *feed)
{
    used_bytes = used_bytes - feed->counted_bytes + feed->ring.memory_bytes;
    feed->counted_bytes = feed->ring.memory_bytes;
}

/* The offset from which nothing may be dropped. */
static uint64_t floor_of(const struct feed *feed)
{
    uint64_t floor = holds_floor(&feed->holds);
    return floor == HOLDS_NONE && feed->is_exclusive ? feed->ring.start : floor;
}

static void drop_down_to(struct feed *feed, size_t memory_bytes)
{
    while (feed->ring.memory_bytes > memory_bytes && ring_can_drop(&feed->ring, floor_of(feed)))
        ring_drop(&feed->ring);
    count_memory(feed);
}

static struct feed *choose_victim(void)
{
    struct feed *victim = NULL;
    size_t highest = 0;
    struct feed *feed;
    LIST_FOREACH (feed, &feeds, entry) {
        size_t score = feed->ring.memory_bytes * (feed->has_ended ? ENDED_WEIGHT : 1);
        if (score > highest && ring_can_drop(&feed->ring, floor_of(feed))) {
            victim = feed;
            highest = score;
        }
    }
    return victim;
}

static void make_room(struct feed *feed)
{
    drop_down_to(feed, ring_max_bytes);
    for (struct feed *victim; is_over_budget() && (victim = choose_victim());) {
        ring_drop(&victim->ring);
        count_memory(victim);
    }
}

static bool is_too_far_ahead(const struct feed *feed)
{
    uint64_t floor = floor_of(feed);
    if (floor >= feed->ring.end)
        return false;
    if (is_over_budget())
        return feed->ring.end - floor >= RING_CHUNK_MAX_BYTES;
    /* Before the first read nothing is in flight, so no history is needed. */
    if (!feed->has_been_read && !feed->is_exclusive)
        return feed->ring.memory_bytes >= ring_max_bytes;
    return feed->ring.end - floor >= LEAD_BYTES;
}

static void throttle(struct feed *feed)
{
    feed->is_throttled = (feed->journal && are_journals_stalled) || is_too_far_ahead(feed);
    for (size_t i = 0; i < FEED_SOURCES; i++)
        if (feed->sources[i].watcher.fd >= 0)
            (void)watcher_set(&feed->sources[i].watcher, feed->is_throttled ? 0 : EPOLLIN);
}

void feeds_stall_journals(bool are_stalled)
{
    are_journals_stalled = are_stalled;
    struct feed *feed;
    LIST_FOREACH (feed, &feeds, entry)
        if (feed->journal)
            throttle(feed);
}

void feeds_branch(uint32_t epoch)
{
    struct feed *feed;
    LIST_FOREACH (feed, &feeds, entry) {
        if (!feed->has_ended)
            feed->epoch = epoch;
        holds_release_all(&feed->holds);
        throttle(feed);
    }
}

static uint64_t last_tunnelled_ms;

uint64_t feeds_last_tunnelled_ms(void)
{
    return last_tunnelled_ms;
}

static void answer(struct feed *feed, struct call *call)
{
    const Guest__Read *read = output_read_of(call);
    uint64_t reader = read->reader;
    bool is_collecting = read->collect;
    struct output_sent sent = output_send(feed, call);
    holds_renew(&feed->holds, reader, sent.offset);
    if (feed->is_exclusive && sent.offset < feed->ring.end)
        last_tunnelled_ms = clock_monotonic_ms();
    feed->has_sent_end |= sent.has_ended;
    /* The last reply's own bytes stay, in case it is lost. */
    if (is_collecting && sent.has_ended)
        drop_down_to(feed, 0);
}

static void on_impatient_read(struct call *call)
{
    answer(OWNER_OF(call->queue, struct feed, reads), call);
}

static void answer_ready(struct feed *feed)
{
    for (struct call *call = TAILQ_FIRST(&feed->reads), *next; call; call = next) {
        next = TAILQ_NEXT(call, entry);
        if (output_is_ready(feed, output_read_of(call)))
            answer(feed, call);
    }
}

/* Returns the size of the new chunk, 0 at the end of the source, or a negative errno. */
static ssize_t take_chunk(struct feed_source *source)
{
    struct feed *feed = source->feed;
    uint64_t offset = feed->ring.end;
    size_t room_bytes = 0;
    /* With this much room, a short write is not split across chunks. */
    uint8_t *room = ring_reserve(&feed->ring, PIPE_BUF, &room_bytes);
    if (!room)
        return -ENOMEM;
    ssize_t size = read(source->watcher.fd, room, feed->journal ? MIN(room_bytes, journal_room(offset)) : room_bytes);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? -EAGAIN : 0;

    bool is_stderr = source != &feed->sources[0];
    ring_commit(&feed->ring, (size_t)size, is_stderr);
    if (feed->journal)
        journal_append(feed->journal, &(struct ring_chunk){ { room, (size_t)size }, feed->ring.last_seq, is_stderr },
                       offset);
    return size;
}

static void on_source(struct watcher *watcher, uint32_t events)
{
    struct feed_source *source = OWNER_OF(watcher, struct feed_source, watcher);
    struct feed *feed = source->feed;
    if (!(events & EPOLLIN) || take_chunk(source) == 0)
        watcher_close(watcher);
    make_room(feed);
    throttle(feed);
    answer_ready(feed);
    feed->stirred(feed);
}

static void on_holds_lapsed(struct holds *holds)
{
    throttle(OWNER_OF(holds, struct feed, holds));
}

void feed_init(struct feed *feed, uint32_t epoch)
{
    *feed = (struct feed){ .epoch = epoch, .holds.lapsed = on_holds_lapsed };
    for (size_t i = 0; i < FEED_SOURCES; i++)
        feed->sources[i] = (struct feed_source){ .watcher = { .fd = -1, .ready = on_source }, .feed = feed };
    TAILQ_INIT(&feed->reads);
    LIST_INSERT_HEAD(&feeds, feed, entry);
}

void feed_clear(struct feed *feed)
{
    if (!TAILQ_EMPTY(&feed->reads)) {
        struct error err = { 0 };
        call_finish_all(&feed->reads, error_set(&err, -EBADF, "the stream was closed"), &err);
    }
    for (size_t i = 0; i < FEED_SOURCES; i++)
        watcher_close(&feed->sources[i].watcher);
    holds_clear(&feed->holds);
    journal_free(feed->journal);
    ring_clear(&feed->ring);
    count_memory(feed);
    LIST_REMOVE(feed, entry);
}

void feed_start(struct feed *feed, int stdout_fd, int stderr_fd)
{
    feed->sources[0].watcher.fd = stdout_fd;
    feed->sources[1].watcher.fd = stderr_fd;
    /* A retained command is started in order to be left alone. */
    if (!feed->journal)
        holds_await_reader(&feed->holds, 0);
    throttle(feed);
}

bool feed_has_sources(const struct feed *feed)
{
    return feed->sources[0].watcher.fd >= 0 || feed->sources[1].watcher.fd >= 0;
}

bool feed_is_being_read(const struct feed *feed)
{
    return feed->holds.count > (feed->has_sent_end ? 1 : 0);
}

static void detach_source(struct feed_source *source)
{
    size_t total = 0;
    ssize_t size;
    do {
        size = take_chunk(source);
        total += (size_t)MAX(size, 0);
    } while (size > 0 && total < PIPE_MAX_BYTES);

    if (size == 0)
        watcher_close(&source->watcher);
    else
        sink_adopt(watcher_take(&source->watcher));
}

void feed_detach(struct feed *feed)
{
    for (size_t i = 0; i < FEED_SOURCES; i++)
        if (feed->sources[i].watcher.fd >= 0)
            detach_source(&feed->sources[i]);
    if (feed->journal)
        journal_close(feed->journal);
    ring_shrink(&feed->ring);
    make_room(feed);
}

void feed_end(struct feed *feed, Guest__Exit *exit)
{
    feed->has_ended = true;
    feed->exit = exit;
    answer_ready(feed);
}

int feed_read(struct feed *feed, struct call *call, struct error *err)
{
    const Guest__Read *read = output_read_of(call);
    if (!read) {
        output_send_start(feed, call);
        return 0;
    }
    uint32_t wait_ms = call->request->wait_ms;
    int r = holds_place(&feed->holds, read->reader, output_offset_of(feed, read), wait_ms, err);
    if (r < 0)
        return r;
    feed->has_been_read = true;
    feed->read_offset = MAX(feed->read_offset, output_offset_of(feed, read));
    if (feed->is_exclusive)
        drop_down_to(feed, 0);
    throttle(feed);

    if (!wait_ms || output_is_ready(feed, read))
        answer(feed, call);
    else
        call_park(call, &feed->reads, on_impatient_read);
    return 0;
}

void feed_hold(struct feed *feed, const Guest__Hold *hold)
{
    if (hold->release)
        holds_release(&feed->holds, hold->reader);
    else
        holds_renew(&feed->holds, hold->reader, 0);
    throttle(feed);
}

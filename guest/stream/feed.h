/* The output of a process or a tunnel: read from its descriptors into a ring, and served to readers.
 *
 * The source runs only a little ahead of the slowest reader. The rest of the ring is history, for a client that
 * loses its connection and all that was in flight on it. All feeds share one budget of memory. */
#pragma once

#include "guest/link/call.h"
#include "guest/stream/holds.h"
#include "guest/stream/journal.h"

#define FEED_SOURCES 2

struct feed {
    /* The owner sets these, after feed_init(). */
    uint32_t pid;
    bool is_exclusive;       /* One reader, who never goes back: only what it has not acknowledged is kept. */
    struct journal *journal; /* Or NULL. The feed frees it. */
    /* After output or the end of a source. It may free the feed. */
    void (*stirred)(struct feed *feed);

    uint32_t epoch;
    struct feed_source {
        struct watcher watcher;
        struct feed *feed;
    } sources[FEED_SOURCES];
    struct ring ring;
    size_t counted_bytes;
    struct holds holds;
    struct call_queue reads;
    uint64_t read_offset; /* The furthest that a reader has acknowledged. */
    bool has_been_read;
    bool is_throttled;
    bool has_ended;
    bool has_sent_end;
    Guest__Exit *exit;
    LIST_ENTRY(feed) entry;
};

/* Sets the size of the rings for a guest with that much memory. */
void feeds_init(uint64_t memory_bytes);

/* While the disk takes no writes, feeds with a journal take no output. */
void feeds_stall_journals(bool are_stalled);

/* In a copy of the VM: the readers were the original's, and output from now on belongs to that epoch. */
void feeds_branch(uint32_t epoch);

/* When an exclusive feed last sent something, or 0. */
uint64_t feeds_last_tunnelled_ms(void);

void feed_init(struct feed *feed, uint32_t epoch);

/* Fails the reads that wait. */
void feed_clear(struct feed *feed);

/* Takes the non-blocking descriptors. `stderr_fd` may be -1. */
void feed_start(struct feed *feed, int stdout_fd, int stderr_fd);
bool feed_has_sources(const struct feed *feed);

/* A reader holds a place and has not been sent the end. */
bool feed_is_being_read(const struct feed *feed);

/* Takes what the sources hold now, even beyond the readers' credit. Whatever comes later is read and dropped. */
void feed_detach(struct feed *feed);

/* Tells readers that nothing follows. `exit` is NULL for a tunnel, and lasts as long as the feed. */
void feed_end(struct feed *feed, Guest__Exit *exit);

/* As a call_handler, for a Read or a Spawn. */
int feed_read(struct feed *feed, struct call *call, struct error *err);
void feed_hold(struct feed *feed, const Guest__Hold *hold);

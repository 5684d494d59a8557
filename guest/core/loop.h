/* The event loop: descriptors and timers. Only the main thread may call these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/queue.h>

/* From a callback's argument to the struct that holds it. */
#define OWNER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Fill in `fd` and `ready`. A callback may close or free any watcher, its own too. */
struct watcher {
    int fd;
    void (*ready)(struct watcher *watcher, uint32_t events);
    uint32_t events;
};

/* Fill in `due`. It runs once for each alarm_set(). */
struct alarm {
    void (*due)(struct alarm *alarm);
    bool is_set;
    uint64_t at_ms;
    LIST_ENTRY(alarm) entry;
};

int event_loop_init(void);

/* Waits for something to happen, and runs its callbacks. */
int event_loop_turn(void);

/* No events means none at all, not even a hang-up. Returns 0 or a negative errno. */
int watcher_set(struct watcher *watcher, uint32_t events);

/* Stops watching and gives up the descriptor, or -1 if there is none. */
int watcher_take(struct watcher *watcher);
void watcher_close(struct watcher *watcher);

void alarm_set(struct alarm *alarm, uint64_t delay_ms);
void alarm_cancel(struct alarm *alarm);

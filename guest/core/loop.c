#include "guest/core/loop.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"

#define NEVER UINT64_MAX

LIST_HEAD(alarm_list, alarm);

static int epoll_fd = -1;
static struct epoll_event batch[64];
static int batch_size;

/* Nearly every alarm is cancelled long before it is due. So the list is unsorted, and is only searched once
 * `earliest_ms`, which is a lower bound, has passed. */
static struct alarm_list alarms;
static uint64_t earliest_ms = NEVER;

int event_loop_init(void)
{
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return epoll_fd < 0 ? -errno : 0;
}

static void forget_events(const struct watcher *watcher)
{
    for (int i = 0; i < batch_size; i++)
        if (batch[i].data.ptr == watcher)
            batch[i].data.ptr = NULL;
}

int watcher_set(struct watcher *watcher, uint32_t events)
{
    if (events == watcher->events)
        return 0;
    int operation = EPOLL_CTL_MOD;
    if (!watcher->events)
        operation = EPOLL_CTL_ADD;
    if (!events) {
        operation = EPOLL_CTL_DEL;
        forget_events(watcher);
    }
    struct epoll_event event = { .events = events, .data.ptr = watcher };
    if (epoll_ctl(epoll_fd, operation, watcher->fd, &event) < 0)
        return -errno;
    watcher->events = events;
    return 0;
}

int watcher_take(struct watcher *watcher)
{
    (void)watcher_set(watcher, 0);
    return take_fd(&watcher->fd);
}

void watcher_close(struct watcher *watcher)
{
    int fd = watcher_take(watcher);
    closep(&fd);
}

void alarm_set(struct alarm *alarm, uint64_t delay_ms)
{
    alarm_cancel(alarm);
    if (__builtin_add_overflow(clock_monotonic_ms(), delay_ms, &alarm->at_ms))
        alarm->at_ms = NEVER;
    alarm->is_set = true;
    LIST_INSERT_HEAD(&alarms, alarm, entry);
    if (alarm->at_ms < earliest_ms)
        earliest_ms = alarm->at_ms;
}

void alarm_cancel(struct alarm *alarm)
{
    if (alarm->is_set)
        LIST_REMOVE(alarm, entry);
    alarm->is_set = false;
}

static void run_alarms(void)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms < earliest_ms)
        return;

    /* Set apart first, because a callback may set or cancel any alarm. */
    struct alarm_list due = LIST_HEAD_INITIALIZER(due);
    earliest_ms = NEVER;
    for (struct alarm *alarm = LIST_FIRST(&alarms), *next; alarm; alarm = next) {
        next = LIST_NEXT(alarm, entry);
        if (alarm->at_ms <= now_ms) {
            LIST_REMOVE(alarm, entry);
            LIST_INSERT_HEAD(&due, alarm, entry);
        } else if (alarm->at_ms < earliest_ms) {
            earliest_ms = alarm->at_ms;
        }
    }
    while (!LIST_EMPTY(&due)) {
        struct alarm *alarm = LIST_FIRST(&due);
        alarm_cancel(alarm);
        alarm->due(alarm);
    }
}

int event_loop_turn(void)
{
    int timeout_ms = earliest_ms == NEVER ? -1 : deadline_left_ms((struct deadline){ earliest_ms });
    batch_size = epoll_wait(epoll_fd, batch, ARRAY_SIZE(batch), timeout_ms);
    if (batch_size < 0 && errno != EINTR)
        return -errno;
    for (int i = 0; i < batch_size; i++) {
        struct watcher *watcher = batch[i].data.ptr;
        if (watcher)
            watcher->ready(watcher, batch[i].events);
    }
    batch_size = 0;
    run_alarms();
    return 0;
}

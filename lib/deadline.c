#include "lib/deadline.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

static uint64_t clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static struct timespec timespec_of(struct deadline deadline)
{
    return (struct timespec){ (time_t)(deadline.at_ms / 1000), (long)(deadline.at_ms % 1000) * 1000000 };
}

uint64_t clock_monotonic_us(void)
{
    return clock_us(CLOCK_MONOTONIC);
}

uint64_t clock_monotonic_ms(void)
{
    return clock_monotonic_us() / 1000;
}

uint64_t clock_unix_ms(void)
{
    return clock_us(CLOCK_REALTIME) / 1000;
}

struct deadline deadline_in(uint64_t timeout_ms)
{
    uint64_t now_ms = clock_monotonic_ms();
    return (struct deadline){ timeout_ms > UINT64_MAX - now_ms ? UINT64_MAX : now_ms + timeout_ms };
}

struct deadline deadline_earlier(struct deadline a, struct deadline b)
{
    return a.at_ms < b.at_ms ? a : b;
}

bool deadline_passed(struct deadline deadline)
{
    return deadline_left_ms(deadline) == 0;
}

int deadline_left_ms(struct deadline deadline)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (deadline.at_ms <= now_ms)
        return 0;
    return deadline.at_ms - now_ms > INT_MAX ? INT_MAX : (int)(deadline.at_ms - now_ms);
}

int deadline_poll(struct deadline deadline, int fd, short events)
{
    struct pollfd wanted = { .fd = fd, .events = events };
    do {
        int ready = poll(&wanted, 1, deadline_left_ms(deadline));
        if (ready > 0)
            return wanted.revents;
        if (ready < 0 && errno != EINTR)
            return -errno;
    } while (!deadline_passed(deadline));
    return -ETIMEDOUT;
}

int deadline_cond_wait(struct deadline deadline, pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    struct timespec at = timespec_of(deadline);
    return -pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &at);
}

int deadline_sem_wait(struct deadline deadline, sem_t *semaphore)
{
    struct timespec at = timespec_of(deadline);
    return TEMP_FAILURE_RETRY(sem_clockwait(semaphore, CLOCK_MONOTONIC, &at)) < 0 ? -errno : 0;
}

void deadline_sleep(struct deadline deadline)
{
    struct timespec at = timespec_of(deadline);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &at, NULL) == EINTR)
        continue;
}

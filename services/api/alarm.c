#include "services/api/alarm.h"

#include "lib/cleanup.h"

struct alarm_clock {
    uint64_t delay_ms;
    pthread_mutex_t lock;
    pthread_cond_t woken;
    bool is_dormant;            /* The thread waits with no deadline. */
    TAILQ_HEAD(, alarm) alarms; /* Equal delays keep them in the order of their deadlines. */
};

static void enqueue(struct alarm_clock *clock, struct alarm *alarm)
{
    alarm->is_set = true;
    alarm->due = deadline_in(clock->delay_ms);
    TAILQ_INSERT_TAIL(&clock->alarms, alarm, link);
}

static void dequeue(struct alarm_clock *clock, struct alarm *alarm)
{
    if (alarm->is_set)
        TAILQ_REMOVE(&clock->alarms, alarm, link);
    alarm->is_set = false;
}

static void ring(struct alarm_clock *clock, struct alarm *alarm)
{
    dequeue(clock, alarm);
    if (alarm->ring(alarm->context))
        enqueue(clock, alarm);
}

static void *ring_alarms(void *argument)
{
    struct alarm_clock *clock = argument;
    LOCK_SCOPE(&clock->lock);
    for (;;) {
        struct alarm *next = TAILQ_FIRST(&clock->alarms);
        clock->is_dormant = !next;
        if (!next) {
            pthread_cond_wait(&clock->woken, &clock->lock);
        } else if (!deadline_passed(next->due)) {
            (void)deadline_cond_wait(next->due, &clock->woken, &clock->lock);
        } else {
            ring(clock, next);
        }
    }
    return NULL;
}

int alarm_clock_start(uint64_t delay_ms, struct alarm_clock **out, struct error *err)
{
    CLEANUP(freep) struct alarm_clock *clock = malloc(sizeof(*clock));
    if (!clock)
        return error_no_memory(err);
    *clock = (struct alarm_clock){
        .delay_ms = delay_ms,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .woken = PTHREAD_COND_INITIALIZER,
    };
    TAILQ_INIT(&clock->alarms);

    pthread_t thread;
    int r = pthread_create(&thread, NULL, ring_alarms, clock);
    if (r != 0)
        return error_errno(err, -r, "cannot start a timer's thread");
    pthread_detach(thread);
    *out = TAKE(clock);
    return 0;
}

void alarm_set(struct alarm_clock *clock, struct alarm *alarm)
{
    LOCK_SCOPE(&clock->lock);
    dequeue(clock, alarm);
    enqueue(clock, alarm);
    if (clock->is_dormant)
        pthread_cond_signal(&clock->woken);
}

bool alarm_clock_ring_first(struct alarm_clock *clock)
{
    LOCK_SCOPE(&clock->lock);
    struct alarm *first = TAILQ_FIRST(&clock->alarms);
    if (first)
        ring(clock, first);
    return first != NULL;
}

void alarm_stop(struct alarm_clock *clock, struct alarm *alarm)
{
    LOCK_SCOPE(&clock->lock);
    dequeue(clock, alarm);
}

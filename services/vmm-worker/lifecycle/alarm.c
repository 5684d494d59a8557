#include "services/vmm-worker/lifecycle/alarm.h"

#include "lib/cleanup.h"
#include "lib/thread.h"

struct alarms {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(alarm_list, alarm) pending; /* The earliest first. */
};

static void unset(struct alarms *alarms, struct alarm *alarm)
{
    if (alarm->is_set)
        TAILQ_REMOVE(&alarms->pending, alarm, link);
    alarm->is_set = false;
}

static struct alarm await_due(struct alarms *alarms)
{
    LOCK_SCOPE(&alarms->lock);
    for (;;) {
        struct alarm *first = TAILQ_FIRST(&alarms->pending);
        if (!first) {
            pthread_cond_wait(&alarms->changed, &alarms->lock);
        } else if (!deadline_passed(first->at)) {
            deadline_cond_wait(first->at, &alarms->changed, &alarms->lock);
        } else {
            unset(alarms, first);
            return *first;
        }
    }
}

static void *ring_alarms(void *alarms)
{
    for (;;) {
        struct alarm due = await_due(alarms);
        due.ring(due.context, due.key);
    }
    return NULL;
}

int alarms_start(struct alarms **out, struct error *err)
{
    CLEANUP(freep) struct alarms *alarms = malloc(sizeof(*alarms));
    if (!alarms)
        return error_no_memory(err);
    *alarms = (struct alarms){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
    TAILQ_INIT(&alarms->pending);
    int r = thread_start("alarms", ring_alarms, alarms, err);
    if (r >= 0)
        *out = TAKE(alarms);
    return r;
}

void alarms_set(struct alarms *alarms, struct alarm *alarm, struct deadline at)
{
    LOCK_SCOPE(&alarms->lock);
    if (alarm->is_set && alarm->at.at_ms <= at.at_ms)
        return;
    unset(alarms, alarm);
    alarm->at = at;
    alarm->is_set = true;

    struct alarm *later = TAILQ_FIRST(&alarms->pending);
    while (later && later->at.at_ms <= at.at_ms)
        later = TAILQ_NEXT(later, link);
    if (later)
        TAILQ_INSERT_BEFORE(later, alarm, link);
    else
        TAILQ_INSERT_TAIL(&alarms->pending, alarm, link);

    if (TAILQ_FIRST(&alarms->pending) == alarm)
        pthread_cond_signal(&alarms->changed);
}

void alarms_set_unix(struct alarms *alarms, struct alarm *alarm, uint64_t unix_ms)
{
    uint64_t now_ms = clock_unix_ms();
    alarms_set(alarms, alarm, deadline_in(unix_ms > now_ms ? unix_ms - now_ms : 0));
}

void alarms_cancel(struct alarms *alarms, struct alarm *alarm)
{
    LOCK_SCOPE(&alarms->lock);
    unset(alarms, alarm);
}

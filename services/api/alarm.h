/* Alarms that all ring after the same delay, from one thread that sleeps until the next is due. */
#pragma once

#include "lib/deadline.h"
#include "lib/error.h"

#include <sys/queue.h>

/* It lasts as long as the process. */
struct alarm_clock;

struct alarm {
    /* Returns whether to ring again after the same delay. It must not block, or set or stop an alarm. */
    bool (*ring)(void *context);
    void *context;

    bool is_set;
    struct deadline due;
    TAILQ_ENTRY(alarm) link;
};

int alarm_clock_start(uint64_t delay_ms, struct alarm_clock **out, struct error *err);

/* Starts the delay afresh. An alarm is set on one clock at a time. */
void alarm_set(struct alarm_clock *clock, struct alarm *alarm);

/* Rings the alarm that is due first, now and on this thread. False if none is set. */
bool alarm_clock_ring_first(struct alarm_clock *clock);

/* Once this returns, the alarm is not ringing. */
void alarm_stop(struct alarm_clock *clock, struct alarm *alarm);

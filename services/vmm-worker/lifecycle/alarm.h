/* Everything that must happen later shares one thread, which sleeps until the earliest. */
#pragma once

#include "lib/deadline.h"
#include "lib/error.h"
#include "lib/id.h"

#include <sys/queue.h>

struct alarms;

struct alarm {
    /* Runs with no lock held, and must not block. It gets copies: the alarm itself may be gone by then. */
    void (*ring)(void *context, const char *key);
    void *context;
    char key[ID_SIZE];

    bool is_set;
    struct deadline at;
    TAILQ_ENTRY(alarm) link;
};

int alarms_start(struct alarms **out, struct error *err);

/* An alarm that is set for earlier stays as it is, so whoever it wakes must set it again for what is not yet due. */
void alarms_set(struct alarms *alarms, struct alarm *alarm, struct deadline at);
void alarms_set_unix(struct alarms *alarms, struct alarm *alarm, uint64_t unix_ms);
void alarms_cancel(struct alarms *alarms, struct alarm *alarm);

/* Work that may block, done by a helper thread so that the loop goes on. */
#pragma once

#include "lib/error.h"

#include <sys/queue.h>

struct chore {
    /* On a helper thread: it may touch nothing that the loop uses meanwhile. Returns 0 or a negative errno. */
    int (*run)(struct chore *chore, struct error *err);
    /* Afterwards, on the loop. It may free the chore. */
    void (*done)(struct chore *chore);
    int result;
    struct error error;
    STAILQ_ENTRY(chore) entry;
};

int chores_init(void);

/* `done` runs in any case: at once and with a failure, if too much is waiting. */
void chore_start(struct chore *chore);

/* For a helper thread with news before its own chore is over: has the loop run the `done` of one that never started. */
void chore_hand_back(struct chore *chore);

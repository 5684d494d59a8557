/* The scheduler's part in moving sandboxes between hosts. All of its state is in KV, so any number of schedulers may
 * work on one move, and any may die at any moment. */
#pragma once

#include "lib/mirror.h"
#include "services/scheduler/failover/chores.h"
#include "services/scheduler/fleet.h"

struct failover {
    struct bus *bus;
    struct fleet *fleet;
    uint64_t lease_ms;
    struct mirror *owners;
    struct chores *moves; /* By sandbox ID. */
};

/* Serves `failover.*`, and starts the patrol. The caller has set the first three fields. */
int failover_start(struct failover *failover, struct error *err);

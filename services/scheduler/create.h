/* Serves `scheduler.create`: chooses a host, records it as the owner, and passes the request on. */
#pragma once

#include "services/scheduler/fleet.h"

struct scheduler {
    struct bus *bus;
    struct fleet fleet;
};

int scheduler_start(struct scheduler *scheduler, struct bus *bus, struct error *err);

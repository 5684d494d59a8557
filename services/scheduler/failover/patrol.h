/* Finds the work that nobody asks for: hosts that have fallen silent, their sandboxes, and moves left unfinished. */
#pragma once

#include "services/scheduler/failover/failover.h"

int patrol_start(struct failover *failover, struct error *err);

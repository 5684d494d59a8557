/* Picks up where the last worker left off, however it ended. */
#pragma once

#include "services/vmm-worker/machine/machine.h"
#include "services/vmm-worker/worker.h"

/* Reads the sandboxes and their queues from the database. Requests can be served after this. */
int recovery_load(struct worker *worker, struct error *err);

/* Adopts the VMs that live, sweeps what no sandbox owns, and lets the runners finish what was under way. */
int recovery_start(struct worker *worker, struct machines *machines, struct error *err);

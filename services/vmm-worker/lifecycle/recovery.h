/* Picks up where the last worker left off, however it ended. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

/* Reads the sandboxes and their queues from the database. Requests can be served after this. */
int recovery_load(struct worker *worker, struct error *err);

/* Adopts the VMs that live, sweeps what no sandbox owns, and lets the runners finish what was under way. */
int recovery_start(struct worker *worker, struct machines *machines, struct error *err);

/* The queue and the revoked sessions of a sandbox in the registry whose rows have come from another host. */
int recovery_load_one(struct sandbox *sandbox, struct error *err);

/* A sandbox's runner does all of its work, one thing at a time, on a thread of the pool. It holds that thread only
 * while there is something to do. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

/* Makes the runner look at the sandbox. None of these blocks. */
void runner_kick(struct sandbox *sandbox);
void runner_kick_locked(struct sandbox *sandbox);
void runner_kick_all(struct worker *worker);

/* Makes the calling thread the sandbox's runner, once that has nothing to do. */
int runner_borrow(struct sandbox *sandbox, struct deadline deadline, struct error *err);
void runner_give_back(struct sandbox *sandbox);

/* The callbacks for a sandbox's alarm, and for the end of a VMM. */
void runner_ring(void *worker, const char *sandbox_id);
void runner_kick_slot(void *worker, unsigned slot);

/* Suspends every sandbox that has a VM. If one cannot be, the error names it and the worker goes on as before. */
int runner_evacuate(struct worker *worker, struct error *err);

/* The idle policy. A use restarts a sandbox's idle clock; when the clock runs out, one look at the guest decides
 * whether it is working by itself. Nothing polls. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

/* Restarts the clock, and wakes the sandbox if it sleeps or is about to. The caller holds its lock. */
void idle_note_use_locked(struct sandbox *sandbox);

/* Wakes nothing. */
void idle_restart_clock(struct sandbox *sandbox);

/* For the runner: accepts the operation that is due and returns true, or sets the alarm. */
bool idle_tend(struct sandbox *sandbox);

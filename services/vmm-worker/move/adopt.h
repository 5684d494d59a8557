/* The second half of a move, and all of a recovery: see `adopt` in proto/move.proto. */
#pragma once

#include "proto/move.pb-c.h"
#include "services/vmm-worker/lifecycle/sandbox.h"

/* The target's IDs are well formed. `out` gets a reference. */
int adopt_sandbox(struct worker *worker, const Bus__AdoptRequest *request, struct sandbox **out, struct error *err);

/* The first half of a move: see `release` in proto/move.proto. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

int release_sandbox(struct sandbox *sandbox, uint64_t generation, struct operation_id move_id, struct error *err);

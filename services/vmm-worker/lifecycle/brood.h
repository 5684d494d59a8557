/* The children of a fork, until they are recorded. Nobody else hears of them, so undoing them is as if they had never
 * been. The parent's runner stands in for theirs. */
#pragma once

#include "services/vmm-worker/lifecycle/steps.h"

#define FORK_CHILDREN_MAX 100

/* Adds them to the change that records the fork. */
void brood_describe(const struct brood *brood, struct db_change *change);

/* Both free it, and accept NULL. The first is for once they are recorded. */
void brood_release(struct brood *brood);
void brood_abort(struct brood *brood, const struct error *failure);

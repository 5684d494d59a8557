/* The children of a fork, until they are recorded. Nobody else hears of them, so undoing them is as if they had never
 * been. The parent's runner stands in for theirs. */
#pragma once

#include "services/vmm-worker/lifecycle/steps.h"

#define FORK_CHILDREN_MAX 100

/* Adds them to the change that records the fork. */
void brood_describe(const struct brood *brood, struct db_change *change);

/* For once they are recorded. It frees the brood, and accepts NULL. */
void brood_release(struct brood *brood);

/* Undoes the job's children, if it has any, but for their rows: a full disk may be why it failed. Those go with the
 * change that records its result. */
void brood_abort(struct job *job, const struct error *failure);

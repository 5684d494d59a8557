/* Copies of a living sandbox. */
#pragma once

#include "services/api/core/operation.h"

#define FORK_CHILDREN_MAX 100

/* Declare as `CLEANUP(fork_result_clear) struct fork_result result = { 0 };`. */
struct fork_result {
    Bus__Sandbox *children[FORK_CHILDREN_MAX]; /* Less any that somebody has deleted already. */
    size_t count;
    uint64_t standstill_us;
};

void fork_result_clear(struct fork_result *result);

/* Makes 1 to FORK_CHILDREN_MAX children, all or none, and returns once they run. The claim gives their IDs. `network`
 * and `lifetime` are NULL for the parent's. A policy that is wider is ERROR_FORBIDDEN. */
int fork_sandbox(const struct operation_caller *caller, struct sandbox_id parent, size_t count,
                 Bus__NetworkPolicy *network, Bus__Lifetime *lifetime, struct fork_result *out, struct error *err);

/* Prunes old operations, their events, expired sessions and old audit records. It sleeps until there is something to
 * prune. */
#pragma once

#include "services/vmm-worker/worker.h"

/* NULL without memory. */
struct janitor *janitor_new(struct worker *worker);

/* There will be something to prune at that Unix time. */
void janitor_expect(struct janitor *janitor, uint64_t unix_ms);

/* The network policy that a sandbox has now. */
#pragma once

#include "proto/worker.pb-c.h"
#include "services/api/core/core.h"

/* Without the grants that were revoked in an ancestor, of which only the broker knows. It wakes nothing. `out` is for
 * message_free(). */
int policy_read(struct sandbox_ref *sandbox, Bus__NetworkPolicy **out, struct error *err);

/* What becomes of a copy when its sandbox is given to another host. It is frozen as soon as the worker sees that, and
 * destroyed once the other has adopted the sandbox. Nothing but a higher generation does either. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

/* Asks KV for the owner, and returns once a copy that is superseded stands still. */
int fence_one(struct sandbox *sandbox, struct error *err);

/* Every sandbox of a host that is in a pool. It returns the last failure. */
int fence_all(struct worker *worker, struct error *err);

/* ERROR_MOVED if the sandbox is away, or belongs to another host. It may ask KV. */
int fence_check_here(struct worker *worker, const char *sandbox_id, struct error *err);

/* While it is away, every call for the sandbox is answered "moved", and so are those that wait. */
void fence_set_away(struct sandbox *sandbox, bool is_away);

/* These are for the runner of a sandbox that is away. The first is all that it does. */
void fence_tend(struct sandbox *sandbox);
int fence_discard(struct sandbox *sandbox, struct error *err);

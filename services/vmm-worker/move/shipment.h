/* One upload of a sandbox to the blob store. A sandbox has one at a time, in `custody.shipment`. Its runner begins it
 * and settles it; the put between them may run on any thread, while the sandbox goes on. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

/* Copies the sandbox as it is. With `holds_still` its VM is left paused, though the facts do not say so, and it needs
 * mending. If the store has its volumes already, only its rows will go. */
int shipment_begin(struct sandbox *sandbox, bool holds_still, struct error *err);

/* With `is_release` nothing may change the sandbox's rows meanwhile, and settling it freezes the sandbox. */
void shipment_put(struct sandbox *sandbox, bool is_release);

/* Waits for the put, records it if it has succeeded, and returns its result. With none under way that is 0. */
int shipment_settle(struct sandbox *sandbox, struct error *err);

/* Whether there is one, and settling it would not wait. */
bool shipment_is_done(struct sandbox *sandbox);

/* All three, after any that is under way. */
int shipment_now(struct sandbox *sandbox, struct error *err);

/* Whether the sandbox's record names a sealed upload. */
bool shipment_is_sealed(struct sandbox *sandbox);

/* Commits a change of policy. In a pool the record takes it along, for a recovery from an older upload. */
int shipment_commit_network(struct sandbox *sandbox, const Bus__StoredNetwork *network, struct error *err);

struct deadline transfer_deadline(const struct worker *worker);

/* Makes a failure a firm "no". To a scheduler, "unavailable" and "timeout" mean that the answer is not yet known. */
int transfer_refuse(struct error *err);

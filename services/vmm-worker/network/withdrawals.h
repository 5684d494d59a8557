/* Sees to it that the broker withdraws the grants of a sandbox that is deleted, or that never came to be. */
#pragma once

#include "services/vmm-worker/db/withdrawals.h"
#include "services/vmm-worker/lifecycle/sandbox.h"

struct withdrawal withdrawal_of(const struct sandbox *sandbox);

/* Its grants will be withdrawn if it does not exist once that operation has ended. */
int withdrawal_schedule(const struct sandbox *sandbox, const char *operation_id, struct error *err);

/* Tells a broker now. */
int withdrawal_send(const struct sandbox *sandbox, struct deadline deadline, struct error *err);

/* After a failure, call it again. */
int withdrawals_send_due(struct worker *worker, struct error *err);

/* Takes a sandbox through the lifecycle table: records the intent, runs the steps, records the result. For its
 * runner only. */
#pragma once

#include "services/vmm-worker/lifecycle/operation.h"
#include "services/vmm-worker/lifecycle/steps.h"

/* Returns the operation's own result, which has been recorded. */
int job_run_operation(struct sandbox *sandbox, struct operation *operation, struct error *err);

/* These three are no operations, and leave no history. The last gives `holder` a copy of the disk. */
int job_run_steps(struct sandbox *sandbox, const struct step *const *steps, struct error *err);
int job_take_snapshot(struct sandbox *sandbox, const struct snapshot_order *order, struct error *err);
int job_copy_disk(struct sandbox *sandbox, const char *holder, struct volume_name *out, struct error *err);

/* Makes the VM and the record agree with the facts, or the facts with a VM that has ended. */
int job_mend(struct sandbox *sandbox, struct error *err);

bool job_vm_has_ended(struct sandbox *sandbox);

/* The thread that keeps tenants' books. Soon after a change it tells the registry of their usage and holdings, and the
 * broker of grants to withdraw. Once a minute, while any tenant holds something, it charges the time that has
 * passed and reads their accounts again. It also removes the volumes that a full pool would not let go of. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

/* NULL without memory. It does nothing until it is started. */
struct bookkeeper *bookkeeper_new(struct worker *worker);
int bookkeeper_start(struct bookkeeper *bookkeeper, struct error *err);

/* Neither blocks. The second is for when the bus may have lost something, or we may have missed something. */
void bookkeeper_kick(struct bookkeeper *bookkeeper);
void bookkeeper_start_over(struct bookkeeper *bookkeeper);

/* Charges what the VM has sent since it was last looked at. `machine` may be NULL. */
void bookkeeper_read_tap(struct sandbox *sandbox, struct machine *machine, bool is_last);

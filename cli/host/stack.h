/* Starting and stopping all that runs for a claimed site. The caller holds the site's lock. */
#pragma once

#include "cli/host/settings.h"
#include "cli/host/unit.h"
#include "lib/deadline.h"

bool stack_is_supervised(const struct site *site);

/* Mounts the state and starts the supervisor, with the environment that this process has. */
int stack_start(const struct site *site, const struct host_settings *settings, struct error *err);

/* Waits until the units up to `last` are ready, and shows progress. With `is_new`, a unit that has had to be restarted
 * is a failure. So is any signal that the caller has blocked. */
int stack_await(const struct site *site, enum unit_id last, bool is_new, struct deadline deadline, struct error *err);

/* Ends one unit, which the supervisor then starts again. */
int stack_end_unit(const struct site *site, enum unit_id unit, struct error *err);

/* Ends the supervisor and the units, also those that a killed supervisor left. VMs run on. */
int stack_stop(const struct site *site, struct error *err);

/* Stops it, kills the VMs, and gives up every mount and the run directory. */
int stack_remove(struct site *site, struct error *err);

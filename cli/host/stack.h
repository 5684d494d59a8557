/* Starting and stopping all that runs for a claimed site. The caller holds the site's lock. */
#pragma once

#include "cli/host/settings.h"
#include "lib/deadline.h"

bool stack_is_supervised(const struct site *site);

/* Mounts the state and starts the supervisor, with the environment that this process has. */
int stack_start(const struct site *site, const struct host_settings *settings, struct error *err);

/* Waits until every unit is ready. With `is_new`, a unit that has had to be restarted is a failure. */
int stack_await(const struct site *site, bool is_new, struct deadline deadline, struct error *err);

/* One short wait in a loop that waits for `what`. It shows progress, and fails at the deadline or on a stop signal
 * that the caller has blocked. */
int stack_pause(const char *what, struct deadline deadline, struct error *err);

/* Ends the supervisor and the units, also those that a killed supervisor left. VMs run on. */
int stack_stop(const struct site *site, struct error *err);

/* Stops it, kills the VMs, and gives up every mount and the run directory. */
int stack_remove(struct site *site, struct error *err);

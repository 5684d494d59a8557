/* Which driver this host uses. */
#pragma once

#include "services/vmm-worker/driver/driver.h"
#include "services/vmm-worker/settings.h"

#define DRIVER_REASON_SIZE 2048

/* Boots a real guest with a candidate, and destroys it. */
struct driver_trial {
    int (*boot)(void *context, const struct driver *driver, struct deadline deadline, struct error *err);
    void *context;
};

/* Takes the best driver that the settings allow and that works here. One that uses KVM must first pass the trial; the
 * outcome is remembered in the state directory until the host, the VMMs or the settings change. The driver is one
 * block from malloc. `reason` says why it is this one, for people, and may have several lines. */
int driver_choose(const struct worker_settings *settings, const struct driver_trial *trial, struct driver **out,
                  char reason[DRIVER_REASON_SIZE], struct error *err);

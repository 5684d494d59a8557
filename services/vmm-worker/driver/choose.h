/* Which driver this host uses. */
#pragma once

#include "services/vmm-worker/driver/driver.h"
#include "services/vmm-worker/settings.h"

#define DRIVER_REASON_SIZE 512

/* Boots a real guest with a candidate, and destroys it. */
struct driver_trial {
    int (*boot)(void *context, const struct driver *driver, struct deadline deadline, struct error *err);
    void *context;
};

/* The driver is one block from malloc. `reason` says why it is this one, for people. */
int driver_choose(const struct worker_settings *settings, const struct driver_trial *trial, struct driver **out,
                  char reason[DRIVER_REASON_SIZE], struct error *err);

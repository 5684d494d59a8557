/* VMMs from before an upgrade, kept in STATE_DIR/vmms/DRIVER-MAJOR.MINOR for the memory that only they can load.
 * Firecracker is static, so the worker keeps a copy by itself. For QEMU the operator puts a link there. */
#pragma once

#include "services/vmm-worker/driver/driver.h"
#include "services/vmm-worker/settings.h"

#define ELDERS_MAX 8

struct elders {
    size_t count;
    struct driver *drivers[ELDERS_MAX];
};

/* Keeps a copy of the current VMM, and finds the others. A copy for which `is_needed` is false is removed. What goes
 * wrong is logged: the host can still serve. */
void elders_open(const struct worker_settings *settings, const struct driver *current,
                 bool (*is_needed)(void *context, const struct driver *driver), void *context, struct elders *out);

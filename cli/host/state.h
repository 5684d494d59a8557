/* DIR/state, which only root can enter. Each part of it is mounted at the same name under the run directory, so that
 * its user has a short path to it, wherever DIR is. */
#pragma once

#include "cli/host/site.h"

#include <stdint.h>

bool state_exists(const struct site *site);

/* Held by the supervisor. It fails if the same state is in use under another path, as after a move of DIR. */
int state_lock(const struct site *site, int *fd, struct error *err);

/* Makes and mounts what is missing. `pool_mib` is for pool_mount(). */
int state_mount(const struct site *site, uint64_t pool_mib, struct error *err);

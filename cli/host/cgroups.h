/* The cgroup that holds a site's VMs, in every hierarchy of either version. The worker makes it; what is here does
 * not depend on the worker being alive. */
#pragma once

#include "cli/host/site.h"

/* `ip netns exec` hides /sys/fs/cgroup. If no hierarchy is in sight, this mounts them in the run directory. */
int cgroups_expose(const struct site *site, struct error *err);

bool cgroups_hold_vms(const struct site *site);

/* Kills every process in the cgroup, and removes it. */
int cgroups_remove(const struct site *site, struct error *err);

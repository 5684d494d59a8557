/* The btrfs file system that holds the sandboxes: DIR's own, or else one in a sparse file, on a loop device. */
#pragma once

#include "cli/host/site.h"

#include <stdint.h>

#define POOL_MIN_MIB 1024

struct pool_plan {
    bool needs_image;
    bool has_image;
    uint64_t free_mib; /* In the file system that holds DIR, or will. */
};

struct pool_plan pool_plan_for(const struct site *site);

/* Mounts it at state/pool in the run directory. `size_mib` is for an image that has to be made; 0 means nine tenths
 * of the free space. */
int pool_mount(const struct site *site, uint64_t size_mib, struct error *err);

/* After the pool was unmounted: waits until the kernel has written it out and given up the loop device. */
int pool_await_release(const struct site *site, struct error *err);

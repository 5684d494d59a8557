/* Firecracker on KVM, always under its jailer. */
#pragma once

#include "services/vmm-worker/driver/driver.h"

struct firecracker_options {
    const char *program; /* A path, or a name to look for on PATH. So is `jailer`. */
    const char *jailer;
    bool allows_unfiltered; /* Otherwise a VMM with no seccomp filter is killed before it gets a guest. */
};

/* Finds both programs and checks their versions: -ENOENT if one is absent, -ENOTSUP if it is the wrong release. The
 * driver is one block from malloc. */
int firecracker_driver_new(const struct firecracker_options *options, struct driver **out, struct error *err);

/* True once it has started a VMM that had no seccomp filter. */
bool firecracker_ran_unfiltered(const struct driver *driver);

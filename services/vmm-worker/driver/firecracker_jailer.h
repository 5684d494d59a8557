/* Finding Firecracker and its jailer, and starting one under the other. */
#pragma once

#include "lib/firecracker.h"
#include "services/vmm-worker/driver/firecracker.h"

struct jailer {
    char path[PATH_MAX];
    char vmm_path[PATH_MAX];
    char version[FIRECRACKER_VERSION_SIZE];
};

int jailer_find(const struct firecracker_options *options, struct jailer *out, struct error *err);

/* The process becomes Firecracker, with no guest yet, in FIRECRACKER_ROOT. */
int jailer_start(const struct jailer *jailer, const struct slot *slot, struct deadline deadline, struct process *out,
                 struct error *err);

/* Whether /proc shows a thread of the process with a seccomp filter beyond those that it inherited from this one. */
bool jailer_vmm_is_filtered(const struct process *process);

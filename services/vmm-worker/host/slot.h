/* A slot is one VM's share of the host, named by number: a user, a cgroup, a network namespace that holds only a
 * tap, and a directory under the run directory. It outlives the worker. */
#pragma once

#include "lib/error.h"

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

struct slot {
    unsigned index;
    uid_t uid; /* Also its group. */
    char dir[PATH_MAX];   /* Empty at first, and the driver's to fill. */
    char netns[PATH_MAX]; /* The pinned namespace. */
};

/* Moves a process into the slot's cgroup. */
int slot_admit(const struct slot *slot, pid_t pid, struct error *err);

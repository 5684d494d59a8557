/* A slot is one VM's share of the host, named by number: a user, a cgroup, a network namespace that holds only a
 * tap, and a directory under the run directory. It outlives the worker. */
#pragma once

#include "lib/deadline.h"
#include "lib/error.h"
#include "services/vmm-worker/host/cgroup.h"

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#define SLOTS_MAX 32768
#define SLOT_PATH_SIZE 512

struct slot {
    unsigned index;
    uid_t uid; /* Also its group. It owns the tap. */
    /* A small tmpfs of its own that allows devices and programs, and the driver's to fill. What is mounted below it
     * later reaches the VMM's mount namespace, and goes with the slot. Only root can enter it. */
    char dir[SLOT_PATH_SIZE];
    char netns[SLOT_PATH_SIZE]; /* The pinned namespace. */
    struct cgroup cgroup;
};

/* All the slots of one worker. It may be used from any thread. */
struct slots;

/* Slots that an earlier worker left keep their numbers until they are adopted or swept. */
int slots_open(const char *run_dir, const char *cgroup_name, uid_t uid_base, struct slots **out, struct error *err);
void slots_freep(struct slots **slots);

/* Destroys the slots of an earlier worker that were not adopted. */
void slots_sweep(struct slots *slots, struct deadline deadline);

/* The numbers of the slots that have a namespace, in an array from malloc. */
int slots_list(struct slots *slots, uint32_t **out, size_t *count);

/* Leaves nothing behind when it fails. */
int slot_create(struct slots *slots, const struct cgroup_limits *limits, struct slot *out, struct error *err);

/* -ESRCH if no earlier worker left that slot. */
int slot_adopt(struct slots *slots, unsigned index, struct slot *out, struct error *err);

/* Kills what runs in the slot and removes all of it; with the last slot goes the cgroup that held them. A failure
 * is logged, and that number is not used again. */
void slot_destroy(struct slots *slots, const struct slot *slot, struct deadline deadline);

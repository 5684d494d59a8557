/* The cgroups of slots, under cgroup v2, v1 or the hybrid of both. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define CGROUP_HIERARCHIES_MAX 8
#define CGROUP_PERIOD_US 100000 /* The kernel's default. */

/* The cgroup that holds the slots' cgroups, in each hierarchy that matters. */
struct cgroups;

struct cgroup {
    const struct cgroups *parent;
    unsigned index;
};

struct cgroup_limits {
    uint64_t cpu_quota_us; /* In each CGROUP_PERIOD_US. */
    uint64_t memory_bytes;
    uint64_t pids;
};

struct cgroup_usage {
    uint64_t cpu_us;
    uint64_t memory_bytes;
    uint64_t pids;
    uint64_t oom_kills;
};

/* How a new process gets in without the system-wide lock that moving one takes. */
struct cgroup_entry {
    int directory;                     /* For CLONE_INTO_CGROUP, or -1. */
    int tasks[CGROUP_HIERARCHIES_MAX]; /* The process writes "0" to each. */
    size_t task_count;
};

int cgroups_open(const char *name, struct cgroups **out, struct error *err);
void cgroups_freep(struct cgroups **cgroups);

/* Calls `found` with the name of each cgroup below it, once for each hierarchy. */
void cgroups_each(const struct cgroups *cgroups, void (*found)(void *context, const char *name), void *context);

/* Removes it if it is empty. cgroup_create() makes it again, and must not run at the same time. */
void cgroups_remove(const struct cgroups *cgroups);

int cgroup_create(struct cgroup cgroup, const struct cgroup_limits *limits, struct error *err);

/* A background cgroup gets a tenth of the usual share of the CPU. */
int cgroup_set_background(struct cgroup cgroup, bool is_background, struct error *err);

int cgroup_read_usage(struct cgroup cgroup, struct cgroup_usage *out, struct error *err);

/* One of its processes, or 0. */
pid_t cgroup_first_process(struct cgroup cgroup);

/* -EBUSY while it has a process. One that is absent is no error. */
int cgroup_remove(struct cgroup cgroup);

/* Declare as `CLEANUP(cgroup_entry_clear) struct cgroup_entry entry = { .directory = -1 };`. */
int cgroup_entry_init(struct cgroup_entry *entry, struct cgroup cgroup, struct error *err);
void cgroup_entry_clear(struct cgroup_entry *entry);

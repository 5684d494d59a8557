/* The [worker] section of the configuration. */
#pragma once

#include "lib/config.h"

enum driver_choice { DRIVER_AUTO, DRIVER_FIRECRACKER, DRIVER_QEMU, DRIVER_QEMU_KVM, DRIVER_QEMU_TCG };

struct worker_settings {
    const char *state_dir;  /* The database. */
    const char *pool_dir;   /* On btrfs. */
    const char *images_dir; /* What `make setup` built. */
    const char *cgroup;     /* The cgroup, below each hierarchy's root, that holds the slots' cgroups. */
    uint64_t uid_base;      /* Slot N runs as this user ID plus N. */

    unsigned driver; /* enum driver_choice */
    const char *qemu;
    const char *firecracker;
    const char *jailer;
    const char *kernel_arguments; /* For guests, after the driver's own. */
    const char *cpu_baseline;     /* What guests get in the place of the host's CPU, or empty. */
    bool allow_emulation;
    bool allow_unfiltered_vmm;

    uint64_t warm_pool;
    uint64_t template_sizes; /* How many booted sizes are cached. */
    uint64_t pool_reserve_mib;

    uint64_t memory_mib; /* For all sandboxes that have a VM. 0 derives it from the host's. */
    uint64_t memory_overcommit_percent;
    uint64_t cpu_overcommit_percent; /* 0 is no limit. */
    const char *labels;
    uint64_t max_sandboxes;
    uint64_t max_vcpu;
    uint64_t max_memory_mib;
    uint64_t max_disk_mib;
    uint64_t default_vcpu;
    uint64_t default_memory_mib;
    uint64_t default_disk_mib;
    uint64_t disk_rate_mib; /* A second, for each sandbox; 0 is no limit. */
    uint64_t network_rate_mib;
    uint64_t helpers; /* Helper VMs at once. */
    uint64_t helper_timeout_ms;

    bool rolling; /* For new sandboxes. */
    const char *snapshot_tiers;
    uint64_t max_snapshots; /* Of one sandbox, beside those in tiers. */
    uint64_t recoveries;    /* In a row, each within the window of the loss before. */
    uint64_t recovery_window_ms;
    uint64_t checkpoint_interval_ms; /* Between uploads of a sandbox that runs, to a shared store. */
    uint64_t transfer_timeout_ms;    /* For one upload or download. */

    uint64_t idle_pause_ms;
    uint64_t idle_timeout_ms;
    uint64_t idle_cpu_percent; /* Of one core. A VM that uses more is not idle. */
    uint64_t history_ms;       /* How long ended operations and their events are kept. */
    uint64_t audit_retention_ms;
    uint64_t audit_records; /* Of one sandbox. */
    uint64_t connection_records;
    uint64_t session_life_ms;
    uint64_t token_life_ms;
    uint64_t step_timeout_ms; /* For one lifecycle step. */
};

struct config_section worker_settings_section(struct worker_settings *settings);

/* What every dialect of the API stands on: the bus, and this instance's mirrors of the shared state. */
#pragma once

#include "lib/bus.h"
#include "lib/id.h"

/* The deadline of a call that has no reason to take long. */
#define CORE_CALL_MS 30000

struct core {
    struct bus *bus;
    const char *profiles_dir; /* Where the operator keeps named network policies. */
    bool is_pool;             /* Hosts hold leases, and sandboxes may move between them. */
    struct mirror *keys, *tenants, *directory, *snapshots, *fleet;
    struct alarm_clock *holds; /* Renews the holds of readers whose clients are slow. */
};

/* The core lasts as long as the process. */
int core_start(struct core *core, struct bus *bus, struct error *err);

/* Where a tenant's sandbox was last seen. A plain value: copy it freely, and use each copy from one thread. */
struct sandbox_ref {
    struct core *core;
    struct tenant_id tenant;
    struct sandbox_id id;
    char host[NAME_SIZE];
    uint64_t generation;
    uint64_t recovered_at_ms; /* When it last came back from a checkpoint after losing its host, or 0. */
    uint32_t vcpu, memory_mib;
};

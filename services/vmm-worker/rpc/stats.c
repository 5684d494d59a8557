/* A sandbox's figures, from its cgroup, its guest and the gateway. */
#include "lib/cleanup.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/network/peers.h"
#include "services/vmm-worker/rpc/rpc.h"

/* The figures of a guest that does not answer are left out. */
#define GUEST_TIMEOUT_MS 2000
#define READING_GAP_MS 50

static int add_host(struct sandbox *sandbox, Bus__Stats *stats, char cpu_max[CPU_MAX_SIZE], struct error *err)
{
    LOCK_SCOPE(&sandbox->machine_lock);
    if (!sandbox->machine)
        return 0;
    int r = machine_stats(sandbox->machine, stats, cpu_max, err);
    /* The cgroup's limit includes the VMM's allowance, which the guest cannot use. */
    stats->memory_max = (uint64_t)machine_place(sandbox->machine)->size.memory_mib << 20;
    return r;
}

/* Seen from the host, a guest has only the VMM's threads, and memory that it once touched. */
static void add_guest(struct sandbox *sandbox, Bus__Stats *stats)
{
    CLEANUP(message_freep) Guest__Reply *reply = NULL;
    struct error err = { 0 };
    if (sandbox_ask_usage(sandbox, deadline_in(GUEST_TIMEOUT_MS), &reply, &err) < 0)
        return;
    stats->memory_current = reply->usage->memory_used_bytes;
    stats->memory_cached = reply->usage->memory_cached_bytes;
    stats->disk_used = reply->usage->disk_used_bytes;
    stats->disk_total = reply->usage->disk_total_bytes;
    stats->pids_current = reply->usage->pids_current;
    stats->pids_max = reply->usage->pids_max;
}

static void add_gateway(struct sandbox *sandbox, Bus__Stats *stats)
{
    Bus__Counters counters;
    stats->gateway_reachable = peers_count(sandbox, &counters);
    if (!stats->gateway_reachable)
        return;
    stats->tcp_active = counters.tcp_active;
    stats->tcp_total = counters.tcp_total;
    stats->tcp_denied = counters.tcp_denied;
    stats->bytes_forwarded = counters.bytes_forwarded;
}

static int measure(struct sandbox *sandbox, Bus__Stats **out, struct error *err)
{
    Bus__Stats stats = BUS__STATS__INIT;
    char cpu_max[CPU_MAX_SIZE];
    int r = add_host(sandbox, &stats, cpu_max, err);
    if (r < 0)
        return r;

    if (sandbox_state(sandbox) == BUS__SANDBOX__STATE__RUNNING)
        add_guest(sandbox, &stats);
    add_gateway(sandbox, &stats);
    if (stats.memory_current > stats.memory_max)
        stats.memory_current = stats.memory_max;
    *out = message_copy(&stats.base);
    return *out ? 0 : error_no_memory(err);
}

/* Called with the readings' lock, which it gives up meanwhile. */
static int take_reading(struct sandbox *sandbox, struct error *err)
{
    struct readings *readings = &sandbox->readings;
    struct deadline start = { readings->last_begun_us / 1000 + READING_GAP_MS };
    readings->is_under_way = true;
    pthread_mutex_unlock(&readings->lock);

    deadline_sleep(start);
    uint64_t begun_us = clock_monotonic_us();
    Bus__Stats *stats = NULL;
    int r = measure(sandbox, &stats, err);

    pthread_mutex_lock(&readings->lock);
    readings->is_under_way = false;
    pthread_cond_broadcast(&readings->ended);
    if (r < 0)
        return r;
    message_free(readings->last);
    readings->last = stats;
    readings->last_begun_us = begun_us;
    return 0;
}

/* Callers share the first reading that begins after they came. So none gets an old one, and however many there are,
 * they cost the host little. */
int rpc_stats(void *context, const struct bus_caller *caller, const void *target, struct error *err)
{
    struct worker *worker = context;
    uint64_t asked_us = clock_monotonic_us();
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    int r = registry_find_target(worker->registry, target, &sandbox, err);
    if (r < 0)
        return r;

    struct readings *readings = &sandbox->readings;
    LOCK_SCOPE(&readings->lock);
    while (readings->last_begun_us < asked_us && readings->is_under_way)
        pthread_cond_wait(&readings->ended, &readings->lock);
    if (readings->last_begun_us < asked_us)
        r = take_reading(sandbox, err);
    if (r >= 0)
        bus_reply(caller, &readings->last->base);
    return r;
}

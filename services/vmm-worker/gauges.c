#include "services/vmm-worker/gauges.h"

#include "lib/cleanup.h"
#include "lib/metrics.h"
#include "lib/names.h"
#include "services/vmm-worker/blob/blob.h"
#include "services/vmm-worker/lifecycle/registry.h"

#include <sys/param.h>
#include <sys/statvfs.h>

#define MIB 1048576.0

static struct metric sandboxes = { "berth_sandboxes", METRIC_GAUGE, "On this host.", { "state" } };
static struct metric memory = {
    "berth_host_memory_bytes", METRIC_GAUGE, "That sandboxes may be promised.", { "part" }
};
static struct metric storage = { "berth_host_storage_bytes", METRIC_GAUGE, "Of the btrfs pool.", { "part" } };
static struct metric checkpoint_age = { "berth_checkpoint_age_seconds", METRIC_GAUGE,
                                        "The most work that a running sandbox would lose with this host." };
static struct metric checkpoint_interval = { "berth_checkpoint_interval_seconds", METRIC_GAUGE,
                                             "The value of worker.checkpoint_interval." };

struct census {
    size_t counts[BUS__SANDBOX__STATE__DELETED + 1];
    uint64_t oldest_ms;
};

/* An upload from before it last began to run is as good as one from that moment. */
static void sandbox_count(struct sandbox *sandbox, void *context)
{
    struct census *census = context;
    LOCK_SCOPE(&sandbox->record_lock);
    const Bus__Sandbox *record = sandbox->record;
    census->counts[record->state]++;
    uint64_t awake_since_ms = sandbox->awake_since_ms;
    uint64_t safe_at_ms = MAX(record->upload ? record->upload->taken_at_ms : 0, awake_since_ms);
    if (record->state == BUS__SANDBOX__STATE__RUNNING && awake_since_ms && !sandbox->is_away)
        census->oldest_ms = MIN(census->oldest_ms, safe_at_ms);
}

static void refresh(void *context)
{
    struct worker *worker = context;
    uint64_t now_ms = clock_unix_ms();
    struct census census = { .oldest_ms = now_ms };
    registry_visit(worker->registry, sandbox_count, &census);
    for (Bus__Sandbox__State state = 0; state < BUS__SANDBOX__STATE__DELETED; state++)
        metric_set(&sandboxes, state_name(state), NULL, (double)census.counts[state]);
    if (blob_store_is_shared(worker->blobs)) {
        metric_set(&checkpoint_age, NULL, NULL, (double)(now_ms - census.oldest_ms) / 1000);
        metric_set(&checkpoint_interval, NULL, NULL, (double)worker->settings->checkpoint_interval_ms / 1000);
    }

    Bus__Host host = BUS__HOST__INIT;
    host.largest = &(Bus__Resources)BUS__RESOURCES__INIT;
    host.defaults = &(Bus__Resources)BUS__RESOURCES__INIT;
    capacity_describe(worker->capacity, &host);
    metric_set(&memory, "total", NULL, (double)host.memory_total_mib * MIB);
    metric_set(&memory, "free", NULL, (double)host.memory_free_mib * MIB);
    struct statvfs pool;
    if (statvfs(worker->settings->pool_dir, &pool) == 0) {
        metric_set(&storage, "total", NULL, (double)pool.f_blocks * (double)pool.f_frsize);
        metric_set(&storage, "free", NULL, (double)pool.f_bavail * (double)pool.f_frsize);
    }
}

void gauges_start(struct worker *worker)
{
    metrics_on_scrape(refresh, worker);
}

#include "services/vmm-worker/snapshot/rolling.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/vmm-worker/db/snapshots.h"
#include "services/vmm-worker/lifecycle/job.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/storage/file.h"

#include <string.h>

#define GUEST_TIMEOUT_MS 10000

/* A thaw writes the superblock, so that block always differs from a disk snapshot's. */
#define SUPERBLOCK_BYTES 4096

/* One look at a sandbox. A guest that lies can only cost itself snapshots. */
struct activity {
    bool is_known;
    uint64_t commands_cpu_us;
    uint64_t used_at_ms;
};

static struct activity observe(struct sandbox *sandbox)
{
    struct deadline deadline = deadline_in(GUEST_TIMEOUT_MS);
    struct error err = { 0 };
    CLEANUP(message_freep) Guest__Reply *reply = NULL;
    if (sandbox_flush_guest(sandbox, deadline, &err) < 0 || sandbox_ask_usage(sandbox, deadline, &reply, &err) < 0 ||
        volume_flush(machines_storage(sandbox->worker->machines), sandbox->facts.place.disk, &err) < 0)
        return (struct activity){ 0 };
    LOCK_SCOPE(&sandbox->lock);
    return (struct activity){ true, reply->usage->commands_cpu_us, sandbox->used_at_ms };
}

/* Memory is never still, since the kernel keeps time. What counts is whether any process or client has been at it. */
static bool has_changed(struct sandbox *sandbox, const struct tier *tier, const struct activity *activity)
{
    struct worker *worker = sandbox->worker;
    struct volume_name disk = sandbox->facts.place.disk;
    struct error err = { 0 };
    CLEANUP(message_freep) Bus__StoredSnapshot *last = NULL;
    if (!activity->is_known || db_get_newest_snapshot(worker->db, sandbox->id.text, tier->name, &last, &err) < 0 ||
        last->record->failure_reason[0] || strcmp(last->source_disk, disk.text) != 0)
        return true;
    if (tier->is_full &&
        (activity->commands_cpu_us != last->commands_cpu_us || activity->used_at_ms >= last->record->created_at_ms))
        return true;

    char path[PATH_MAX];
    uint64_t new_bytes = 0;
    return file_count_new_bytes(volume_path(machines_storage(worker->machines), disk, VOLUME_DISK_FILE, path),
                                last->disk_transaction, SUPERBLOCK_BYTES, &new_bytes, &err) < 0 ||
           new_bytes > 0;
}

static bool should_roll(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->record_lock);
    return sandbox->record->takes_rolling_snapshots && sandbox->worker->tiers.count > 0 &&
           facts_state(&sandbox->facts) == BUS__SANDBOX__STATE__RUNNING;
}

static void take_round(struct sandbox *sandbox, unsigned due)
{
    const struct tiers *tiers = &sandbox->worker->tiers;
    struct activity activity = observe(sandbox);
    for (size_t i = 0; i < tiers->count && should_roll(sandbox); i++) {
        const struct tier *tier = &tiers->items[i];
        if (!(due & 1U << i) || !has_changed(sandbox, tier, &activity))
            continue;
        struct snapshot_order order = {
            .id = snapshot_id_new(),
            .is_full = tier->is_full,
            .tier = tier->name,
            .kept_count = tier->kept_count,
            .commands_cpu_us = activity.commands_cpu_us,
        };
        struct error err = { 0 };
        if (job_take_snapshot(sandbox, &order, &err) < 0)
            log_warn("%s: no %s snapshot: %s", sandbox->id.text, tier->name, err.message);
    }
}

/* What fell due while the sandbox slept waits for the next round, so that a wake does not pay for it. */
void rolling_tend(struct sandbox *sandbox)
{
    const struct tiers *tiers = &sandbox->worker->tiers;
    struct rolling_clock *clock = &sandbox->rolling;
    if (!should_roll(sandbox)) {
        clock->next_ms = 0;
        return;
    }
    uint64_t now_ms = clock_unix_ms();
    if (!clock->last_ms)
        clock->last_ms = now_ms;
    if (clock->next_ms && now_ms >= clock->next_ms) {
        unsigned due = tiers_due(tiers, clock->last_ms, now_ms);
        clock->last_ms = now_ms;
        take_round(sandbox, due);
        now_ms = clock_unix_ms();
        /* The round may have left the VM in doubt. */
        runner_kick(sandbox);
    }
    clock->next_ms = tiers_next_ms(tiers, now_ms);
    alarms_set_unix(sandbox->worker->alarms, &sandbox->alarm, clock->next_ms);
}

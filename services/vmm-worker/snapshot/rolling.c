#include "services/vmm-worker/snapshot/rolling.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/vmm-worker/db/snapshots.h"
#include "services/vmm-worker/lifecycle/job.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/storage/file.h"

#include <string.h>

#define GUEST_TIMEOUT_MS 10000

/* They share the pool's threads with every operation. */
#define ROUNDS_AT_ONCE 8
#define CROWDED_RETRY_MS 200

/* A thaw writes the superblock, so that block always differs from a disk snapshot's. */
#define SUPERBLOCK_BYTES 4096

/* One look at a sandbox. A guest that lies can only cost itself snapshots. */
struct activity {
    bool is_flushed;
    uint64_t commands_cpu_us;
    uint64_t used_at_ms;
};

/* It fails for a guest that does not answer, whose snapshot would keep operations waiting, and then fail. */
static int observe(struct sandbox *sandbox, struct activity *out, struct error *err)
{
    CLEANUP(message_freep) Guest__Reply *reply = NULL;
    int r = sandbox_ask_usage(sandbox, deadline_in(GUEST_TIMEOUT_MS), &reply, err);
    if (r < 0)
        return r;
    bool is_flushed = sandbox_flush_guest(sandbox, deadline_in(GUEST_TIMEOUT_MS), err) == 0 &&
                      volume_flush(machines_storage(sandbox->worker->machines), sandbox->facts.place.disk, err) == 0;
    LOCK_SCOPE(&sandbox->lock);
    *out = (struct activity){ is_flushed, reply->usage->commands_cpu_us, sandbox->used_at_ms };
    return 0;
}

/* Memory is never still, since the kernel keeps time. What counts is whether any process or client has been at it. */
static bool has_changed(struct sandbox *sandbox, const struct tier *tier, const struct activity *activity)
{
    struct worker *worker = sandbox->worker;
    struct volume_name disk = sandbox->facts.place.disk;
    struct error err = { 0 };
    CLEANUP(message_freep) Bus__StoredSnapshot *last = NULL;
    if (!activity->is_flushed || db_get_newest_snapshot(worker->db, sandbox->id.text, tier->name, &last, &err) < 0 ||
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

/* It gives way to any operation, and what it has not got to stays owed. */
static int take_round(struct sandbox *sandbox, struct error *err)
{
    const struct tiers *tiers = &sandbox->worker->tiers;
    unsigned *owed = &sandbox->rolling.owed;
    struct activity activity;
    int r = observe(sandbox, &activity, err);
    for (size_t i = 0; r >= 0 && i < tiers->count && !operation_first(sandbox); i++) {
        const struct tier *tier = &tiers->items[i];
        struct snapshot_order order = {
            .id = snapshot_id_new(),
            .is_full = tier->is_full,
            .tier = tier->name,
            .kept_count = tier->kept_count,
            .commands_cpu_us = activity.commands_cpu_us,
        };
        if (*owed & 1U << i && has_changed(sandbox, tier, &activity))
            r = job_take_snapshot(sandbox, &order, err);
        *owed &= ~(1U << i);
    }
    return r;
}

static void take_round_in_turn(struct sandbox *sandbox)
{
    struct worker *worker = sandbox->worker;
    struct error err = { 0 };
    if (worker->rolling_count++ >= ROUNDS_AT_ONCE) {
        alarms_set(worker->alarms, &sandbox->alarm, deadline_in(CROWDED_RETRY_MS));
    } else if (take_round(sandbox, &err) < 0) {
        log_warn("%s: no rolling snapshot: %s", sandbox->id.text, err.message);
        sandbox->rolling.owed = 0;
        /* Its VM may need mending. */
        runner_kick(sandbox);
    }
    worker->rolling_count--;
}

/* Each sandbox's clock is ahead by its own part of the shortest period, or a whole host would be due at once. */
static uint64_t phase_ms(const struct sandbox *sandbox)
{
    const char *random_end = strrchr(sandbox->id.text, '-') + 1;
    return strtoull(random_end, NULL, 16) % sandbox->worker->tiers.items[0].period_ms;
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
    uint64_t ahead_ms = phase_ms(sandbox);
    uint64_t now_ms = clock_unix_ms() + ahead_ms;
    if (!clock->last_ms)
        clock->last_ms = now_ms;
    if (clock->next_ms && now_ms >= clock->next_ms) {
        clock->owed |= tiers_due(tiers, clock->last_ms, now_ms);
        clock->last_ms = now_ms;
    }
    if (clock->next_ms && clock->owed) {
        take_round_in_turn(sandbox);
        now_ms = clock_unix_ms() + ahead_ms;
    }
    clock->next_ms = tiers_next_ms(tiers, now_ms);
    alarms_set_unix(sandbox->worker->alarms, &sandbox->alarm, clock->next_ms - ahead_ms);
}

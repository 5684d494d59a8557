#include "services/vmm-worker/lifecycle/idle.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/vmm-worker/lifecycle/lifetime.h"
#include "services/vmm-worker/lifecycle/operation.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/network/peers.h"
#include "services/vmm-worker/publish/outbox.h"

#include <sys/param.h>

#define NOTE_DELAY_MAX_MS 5000
#define PROBE_TIMEOUT_MS 10000

/* What a look at the clock found. */
struct verdict {
    bool has_action;
    Bus__Operation__Action action;
    uint64_t due_at_ms;
    uint64_t used_at_ms;
    uint64_t window_ms;
};

/* How long a running sandbox may be idle. */
static uint64_t window_ms(const struct sandbox *sandbox)
{
    return MIN(sandbox->worker->settings->idle_pause_ms, sandbox->idle_timeout_ms);
}

/* Uses are stored this much later, so that a stream of them costs one write now and then. */
static uint64_t note_delay_ms(const struct sandbox *sandbox)
{
    return MIN(window_ms(sandbox) / 8, NOTE_DELAY_MAX_MS);
}

static void set_alarm(struct sandbox *sandbox, uint64_t unix_ms)
{
    alarms_set_unix(sandbox->worker->alarms, &sandbox->alarm, unix_ms);
}

static void restart_clock_locked(struct sandbox *sandbox)
{
    sandbox->used_at_ms = clock_unix_ms();
    if (sandbox->note_use_at_ms || sandbox->has_lifetime)
        return;
    sandbox->note_use_at_ms = sandbox->used_at_ms + note_delay_ms(sandbox);
    set_alarm(sandbox, sandbox->note_use_at_ms);
}

void idle_restart_clock(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    restart_clock_locked(sandbox);
}

void idle_note_use_locked(struct sandbox *sandbox)
{
    restart_clock_locked(sandbox);
    /* A runner that is putting the sandbox to sleep sees this afterwards. */
    sandbox->wants_wake = true;
    if (sandbox->state != BUS__SANDBOX__STATE__RUNNING)
        runner_kick_locked(sandbox);
}

static void store_deadline(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->record_lock);
    pthread_mutex_lock(&sandbox->lock);
    bool is_stored = sandbox->record->expires_at_ms == sandbox->used_at_ms + sandbox->idle_timeout_ms;
    pthread_mutex_unlock(&sandbox->lock);
    if (is_stored)
        return;

    struct error err = { 0 };
    if (sandbox_commit(sandbox, &(struct db_change){ .record = sandbox->record }, &err) < 0)
        log_warn("%s: cannot store its idle deadline: %s", sandbox->id.text, err.message);
    outbox_kick(sandbox->worker->outbox);
}

/* Returns whether the VM has used the CPU since the last sample, beyond what an idle guest does. */
static bool sample_cpu(struct sandbox *sandbox)
{
    Bus__Stats stats = BUS__STATS__INIT;
    char cpu_max[CPU_MAX_SIZE];
    struct error err = { 0 };
    if (!sandbox->machine || machine_stats(sandbox->machine, &stats, cpu_max, &err) < 0)
        return false;

    struct idle_watch last = sandbox->idle;
    sandbox->idle.sampled_at_ms = clock_unix_ms();
    sandbox->idle.cpu_usec = stats.cpu_usage_usec;
    uint64_t elapsed_usec = (sandbox->idle.sampled_at_ms - last.sampled_at_ms) * 1000;
    return stats.cpu_usage_usec > last.cpu_usec + elapsed_usec / 100 * sandbox->worker->settings->idle_cpu_percent;
}

/* Returns whether anything has passed the gateway since the last sample. */
static bool sample_egress(struct sandbox *sandbox)
{
    Bus__Counters counters = BUS__COUNTERS__INIT;
    if (!peers_count(sandbox, &counters))
        return false;
    uint64_t last = sandbox->idle.forwarded_bytes;
    sandbox->idle.forwarded_bytes = counters.bytes_forwarded;
    return counters.bytes_forwarded > 0 && counters.bytes_forwarded != last;
}

/* When the guest was last at work, or 0. A guest that lies can only keep itself awake, or put itself to sleep. */
static uint64_t probe_activity_ms(struct sandbox *sandbox)
{
    bool has_egress = sample_egress(sandbox);
    if (sample_cpu(sandbox) || has_egress)
        return clock_unix_ms();

    CLEANUP(message_freep) Guest__Reply *reply = NULL;
    struct error err = { 0 };
    int r = sandbox_ask_usage(sandbox, deadline_in(PROBE_TIMEOUT_MS), &reply, &err);
    uint64_t now_ms = clock_unix_ms();
    /* Silence may be overload, and freezing a job is worse than keeping a VM. */
    if (r < 0 || reply->usage->busy_commands)
        return now_ms;
    return reply->usage->quiet_ms ? now_ms - MIN(reply->usage->quiet_ms, now_ms) : 0;
}

/* Returns whether the latest use is now due to be stored. */
static bool take_note(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    if (!sandbox->note_use_at_ms)
        return false;
    if (clock_unix_ms() < sandbox->note_use_at_ms) {
        set_alarm(sandbox, sandbox->note_use_at_ms);
        return false;
    }
    sandbox->note_use_at_ms = 0;
    return true;
}

static struct verdict read_clock(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    bool is_running = sandbox->state == BUS__SANDBOX__STATE__RUNNING;
    struct verdict verdict = {
        .has_action = sandbox->idle_deletes || sandbox->facts.has_vm,
        .action = sandbox->idle_deletes ? BUS__OPERATION__ACTION__DELETE : BUS__OPERATION__ACTION__SUSPEND,
        .due_at_ms = sandbox->used_at_ms + (is_running ? window_ms(sandbox) : sandbox->idle_timeout_ms),
        .used_at_ms = sandbox->used_at_ms,
        .window_ms = window_ms(sandbox),
    };
    if (is_running && verdict.window_ms < sandbox->idle_timeout_ms)
        verdict.action = BUS__OPERATION__ACTION__PAUSE;
    /* The use of the CPU must be measured over some time. */
    if (is_running)
        verdict.due_at_ms = MAX(verdict.due_at_ms, sandbox->idle.sampled_at_ms + note_delay_ms(sandbox));
    /* What fails, as a suspend does on a full pool, is tried once in each window. */
    if (verdict.action == sandbox->idle.tried)
        verdict.due_at_ms = MAX(verdict.due_at_ms, sandbox->idle.not_before_ms);
    return verdict;
}

/* False if the sandbox has been active since the verdict. Any use after this wakes it again. */
static bool confirm(struct sandbox *sandbox, const struct verdict *verdict, uint64_t active_at_ms)
{
    LOCK_SCOPE(&sandbox->lock);
    if (active_at_ms > sandbox->used_at_ms)
        sandbox->used_at_ms = active_at_ms;
    bool is_idle =
        sandbox->used_at_ms == verdict->used_at_ms || sandbox->used_at_ms + verdict->window_ms <= clock_unix_ms();
    if (!is_idle || sandbox->operation_count)
        return false;
    sandbox->wants_wake = false;
    return true;
}

static bool has_lifetime(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    return sandbox->has_lifetime;
}

bool idle_tend(struct sandbox *sandbox)
{
    if (has_lifetime(sandbox))
        return lifetime_tend(sandbox);

    /* The sample leaves out what the uses themselves cost. */
    if (take_note(sandbox) || !sandbox->idle.sampled_at_ms) {
        store_deadline(sandbox);
        sample_cpu(sandbox);
    }

    struct verdict verdict = read_clock(sandbox);
    if (!verdict.has_action)
        return false;
    if (clock_unix_ms() < verdict.due_at_ms) {
        set_alarm(sandbox, verdict.due_at_ms);
        return false;
    }

    bool is_running = facts_state(&sandbox->facts) == BUS__SANDBOX__STATE__RUNNING;
    if (!confirm(sandbox, &verdict, is_running ? probe_activity_ms(sandbox) : 0)) {
        store_deadline(sandbox);
        return true;
    }

    sandbox->idle.not_before_ms = clock_unix_ms() + verdict.window_ms;
    sandbox->idle.tried = verdict.action;
    struct error err = { 0 };
    if (operation_accept_automatic(sandbox, verdict.action, &err) < 0)
        log_warn("%s: cannot act on its idleness: %s", sandbox->id.text, err.message);
    return true;
}

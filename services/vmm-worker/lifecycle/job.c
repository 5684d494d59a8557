#include "services/vmm-worker/lifecycle/job.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/names.h"
#include "lib/service.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/lifecycle/brood.h"
#include "services/vmm-worker/lifecycle/idle.h"
#include "services/vmm-worker/lifecycle/janitor.h"
#include "services/vmm-worker/lifecycle/plan.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/table.h"
#include "services/vmm-worker/move/resumption.h"
#include "services/vmm-worker/move/sweep.h"
#include "services/vmm-worker/network/withdrawals.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/publish/polls.h"
#include "services/vmm-worker/snapshot/store.h"
#include "services/vmm-worker/tenancy/bookkeeper.h"
#include "services/vmm-worker/tenancy/standing.h"
#include "services/vmm-worker/timing.h"

#include <string.h>

#define PUBLISH_WAIT_MS 2000
#define COMMIT_RETRY_MS 1000

static struct metric operations = { "berth_operation_seconds",
                                    METRIC_HISTOGRAM,
                                    "Lifecycle operations, from their acceptance to their end.",
                                    { "action", "outcome" } };

static struct job job_of(struct sandbox *sandbox, const char *operation_id)
{
    return (struct job){ sandbox, operation_id, sandbox->facts, clock_unix_ms() };
}

static void job_clear(struct job *job)
{
    message_free(job->request);
    message_free(job->source);
    message_free(job->snapshot);
    buffer_clear(&job->unborn);
}

bool job_vm_has_ended(struct sandbox *sandbox)
{
    const char *reason;
    struct error cause = { 0 };
    return sandbox->machine && machine_has_ended(sandbox->machine, &reason, &cause);
}

/* Of two VMs, the one that the recorded facts name stays. */
static void put_vm_back(struct job *job)
{
    struct sandbox *sandbox = job->sandbox;
    if (volume_name_equals(machine_place(job->replaced)->disk, sandbox->facts.place.disk))
        machine_destroy(sandbox_swap_machine(sandbox, TAKE(job->replaced)));
    else
        step_retire_vm.run(job, deadline_in(0), NULL);
}

/* Goes back to the recorded facts. If the VM has ended, that becomes the failure's cause. */
static void undo(struct job *job, struct error *failure)
{
    struct sandbox *sandbox = job->sandbox;
    brood_abort(job, failure);
    /* The next save costs least over the latest. */
    if (job->copy.is_sealed && sandbox->facts.has_vm)
        sandbox->facts.last_image = job->copy.image.name;
    if (job->snapshot) {
        machines_release_volumes(sandbox->worker->machines, job->order.id.text, NULL, 0);
        message_free(TAKE(job->snapshot));
    }
    if (job->replaced)
        put_vm_back(job);
    job->facts = sandbox->facts;
    sandbox->needs_mending = true;

    bool is_lost = job->facts.has_vm && job_vm_has_ended(sandbox);
    struct error unused;
    steps_run(job, is_lost ? lifecycle_lose_vm : lifecycle_undo, &unused);
    if (is_lost) {
        error_format(failure, ERROR_INTERNAL, 0, "%s", job->facts.failure_message);
        error_add_detail(failure, "reason", job->facts.failure_reason);
    }
}

static Bus__Recovery *next_recovery(const struct sandbox *sandbox, Bus__Recovery *recovery)
{
    /* Its adoption has told of that loss. */
    if (strcmp(sandbox->facts.failure_reason, REASON_HOST_LOST) == 0)
        return sandbox->record->recovery;
    bus__recovery__init(recovery);
    recovery->count = 1 + (sandbox->record->recovery ? sandbox->record->recovery->count : 0);
    recovery->at_ms = clock_unix_ms();
    recovery->reason = sandbox->facts.failure_reason;
    recovery->message = sandbox->facts.failure_message;
    return recovery;
}

/* Commits the change, together with the sandbox's state and all that its facts add to its record. */
static int commit_state(struct job *job, Bus__Sandbox__State state, struct db_change change, struct error *err)
{
    struct sandbox *sandbox = job->sandbox;
    LOCK_SCOPE(&sandbox->record_lock);
    Bus__Sandbox record = *sandbox->record;
    Bus__Recovery recovery;
    if (record.state != state) {
        bool has_failed = state == BUS__SANDBOX__STATE__FAILED;
        record.state = state;
        record.failure_reason = has_failed ? job->facts.failure_reason : "";
        record.failure_message = has_failed ? job->facts.failure_message : "";
        record.updated_at_ms = clock_unix_ms();
        if (job->facts.has_vm) {
            record.driver = sandbox->worker->driver;
            record.accel = sandbox->worker->accel;
        }
        if (!job->facts.is_saved)
            record.compatibility = job->facts.has_vm && sandbox->machine ? machine_compatibility(sandbox->machine) : "";
        if (state == BUS__SANDBOX__STATE__RUNNING && sandbox->facts.owes_recovery)
            record.recovery = next_recovery(sandbox, &recovery);
        change.record = &record;
        change.closes_sessions = has_failed || state == BUS__SANDBOX__STATE__STOPPED || job->facts.owes_recovery;
    }
    bool facts_changed = job->facts.owes_environment != sandbox->facts.owes_environment;
    return change.record || change.operation || change.snapshot || facts_changed ? sandbox_commit(sandbox, &change, err)
                                                                                 : 0;
}

/* What was done cannot be left unrecorded. If the database stays unwritable, the next start undoes it. */
static void commit_result(struct job *job, Bus__Sandbox__State state, struct db_change change)
{
    struct deadline patience = deadline_in(job->sandbox->worker->settings->step_timeout_ms);
    struct error err = { 0 };
    change.facts = &job->facts;
    change.snapshot = job->snapshot;
    change.kept_count = job->order.kept_count;
    struct withdrawal withdrawal = withdrawal_of(job->sandbox);
    change.withdrawal = job->owes_withdrawal ? &withdrawal : NULL;
    change.unborn = (const void *)job->unborn.data;
    change.unborn_count = job->unborn.size / sizeof(*change.unborn);
    if (job->brood)
        brood_describe(job->brood, &change);
    for (int r; (r = commit_state(job, state, change, &err)) < 0;) {
        if (deadline_passed(patience))
            service_exit(error_wrap(&err, r, "cannot record the state of %s", job->sandbox->id.text), &err);
        deadline_sleep(deadline_in(COMMIT_RETRY_MS));
        /* Its audit record has had to wait too. */
        audit_drain(job->sandbox->worker->audit);
    }
    job->sandbox->facts = job->facts;
    brood_release(TAKE(job->brood));
}

static void answer_calls(const struct job *job, Bus__Sandbox__State state)
{
    struct sandbox *sandbox = job->sandbox;
    struct error refusal = { 0 };
    if (sandbox_check_reachable(state, &refusal) < 0) {
        channel_fail(sandbox->channel, NULL, &refusal);
        return;
    }
    if (job->break_cause) {
        error_format(&refusal, ERROR_CONFLICT, 0, "the sandbox was restarted under this call (%s): %s",
                     job->facts.owes_recovery ? job->facts.failure_reason : "rollback", job->break_cause);
        error_add_detail(&refusal, "reason", "sandbox_restarted");
        channel_fail_sent(sandbox->channel, &refusal);
    }
    if (state == BUS__SANDBOX__STATE__RUNNING && !sandbox->needs_mending)
        channel_set_gate(sandbox->channel, true);
}

/* What the result has made needless goes once that is durable, and nobody waits for it. */
static void tidy(struct job *job, Bus__Sandbox__State state)
{
    struct worker *worker = job->sandbox->worker;
    struct error err = { 0 };
    if ((job->source || job->copy.disk.text[0]) && db_sync(worker->db, &err) == 0)
        step_remove_volumes.run(job, deadline_in(0), &err);
    if (job->snapshot || state == BUS__SANDBOX__STATE__DELETED)
        snapshots_sweep(worker);
    if (state == BUS__SANDBOX__STATE__DELETED)
        sweep_kick(worker->sweep);
}

/* A client whose command woke the sandbox, or was refused, must then read the state that explains it. So no call is
 * answered before the records are published, though those that a wake was for may run meanwhile. */
static void publish(struct job *job, Bus__Sandbox__State state, const Bus__Operation *operation)
{
    struct sandbox *sandbox = job->sandbox;
    bool has_woken = operation && operation->action == BUS__OPERATION__ACTION__WAKE &&
                     operation->state == BUS__OPERATION__STATE__SUCCEEDED;
    if (has_woken) {
        channel_hold_replies(sandbox->channel, true);
        answer_calls(job, state);
    }
    outbox_flush(sandbox->worker->outbox, deadline_in(PUBLISH_WAIT_MS));
    if (has_woken)
        channel_hold_replies(sandbox->channel, false);
    else
        answer_calls(job, state);
}

static void conclude(struct job *job, Bus__Sandbox__State state, struct db_change change)
{
    struct sandbox *sandbox = job->sandbox;
    struct worker *worker = sandbox->worker;
    if (state == BUS__SANDBOX__STATE__DELETED)
        registry_remove(worker->registry, sandbox);
    uint64_t started_us = clock_monotonic_us();
    commit_result(job, state, change);
    timing_note_ms("commit", started_us);
    standing_settle(worker, sandbox->tenant.text, sandbox->id.text);
    polls_notify(worker->polls, sandbox->id);
    publish(job, state, change.operation);
    tidy(job, state);
    bookkeeper_kick(worker->bookkeeper);
}

int job_mend(struct sandbox *sandbox, struct error *err)
{
    CLEANUP(job_clear) struct job job = job_of(sandbox, NULL);
    int r = 0;
    if (job_vm_has_ended(sandbox))
        r = steps_run(&job, lifecycle_lose_vm, err);
    else if (sandbox->machine)
        r = steps_run(&job, job.facts.is_paused ? lifecycle_mend_paused : lifecycle_mend_running, err);
    sandbox->needs_mending = r < 0;
    if (r < 0)
        undo(&job, err);
    conclude(&job, facts_state(&job.facts), (struct db_change){ 0 });
    return r;
}

static int run_aside(struct job *job, const struct step *const *steps, struct error *err)
{
    int r = steps_run(job, steps, err);
    if (r < 0)
        undo(job, err);
    conclude(job, facts_state(&job->facts), (struct db_change){ 0 });
    return r;
}

int job_run_steps(struct sandbox *sandbox, const struct step *const *steps, struct error *err)
{
    CLEANUP(job_clear) struct job job = job_of(sandbox, NULL);
    return run_aside(&job, steps, err);
}

int job_take_snapshot(struct sandbox *sandbox, const struct snapshot_order *order, struct error *err)
{
    CLEANUP(job_clear) struct job job = job_of(sandbox, NULL);
    job.order = *order;
    const struct transition *row = lifecycle_find(facts_state(&job.facts), BUS__OPERATION__ACTION__SNAPSHOT,
                                                  order->is_full ? VARIANT_FULL : VARIANT_DISK);
    if (!row)
        return error_refuse(err, ERROR_PRECONDITION, "it has no memory to save");
    return run_aside(&job, row->steps, err);
}

int job_copy_disk(struct sandbox *sandbox, const char *holder, struct volume_name *out, struct error *err)
{
    CLEANUP(job_clear) struct job job = job_of(sandbox, NULL);
    if (sandbox->is_away)
        return sandbox_refuse_moved(err);
    if (!job.facts.place.disk.text[0])
        return error_refuse(err, ERROR_NOT_FOUND, "no such sandbox");
    bool is_running = facts_state(&job.facts) == BUS__SANDBOX__STATE__RUNNING;
    int r = steps_run(&job, is_running ? lifecycle_copy_live_disk : lifecycle_copy_still_disk, err);
    if (r == 0)
        r = machines_hold_volumes(sandbox->worker->machines, holder, &job.copy.disk, 1, err);
    if (r < 0)
        undo(&job, err);
    else
        *out = job.copy.disk;
    conclude(&job, facts_state(&job.facts), (struct db_change){ 0 });
    return r;
}

static int claim(struct job *job, struct operation *operation, Bus__Sandbox__State shown, struct error *err)
{
    struct sandbox *sandbox = job->sandbox;
    Bus__Operation record = operation_to_record(sandbox, operation);
    struct db_change change = { .operation = &record, .event = BUS__EVENT__KIND__REQUEUED };
    int r = operation->was_interrupted ? commit_state(job, shown, change, err) : 0;
    if (r < 0)
        return r;

    record.state = BUS__OPERATION__STATE__RUNNING;
    record.started_at_ms = operation->started_at_ms = clock_unix_ms();
    change.event = BUS__EVENT__KIND__CLAIMED;
    r = commit_state(job, shown, change, err);
    polls_notify(sandbox->worker->polls, sandbox->id);
    /* A create from the pool, or a call's wake from a pause, is over before anyone could look. One sync then serves
     * all of its records. */
    bool is_brief = operation->action == BUS__OPERATION__ACTION__CREATE ||
                    (operation->is_automatic && shown == BUS__SANDBOX__STATE__RESUMING);
    if (!is_brief)
        outbox_kick(sandbox->worker->outbox);
    return r;
}

static int refuse_action(Bus__Operation__Action action, Bus__Sandbox__State state, struct error *err)
{
    if (state == BUS__SANDBOX__STATE__DELETED)
        return error_refuse(err, ERROR_NOT_FOUND, "the sandbox was deleted first");
    const char *verb = action == BUS__OPERATION__ACTION__SNAPSHOT ? "take a full snapshot of" : action_name(action);
    int r = error_refuse(err, ERROR_PRECONDITION, "cannot %s a sandbox that is %s", verb, state_name(state));
    error_add_detail(err, "state", state_name(state));
    return r;
}

/* A host that is full, or lacks a service, is no fault of the sandbox's: its runner tries again later. */
static void note_failed_recovery(struct sandbox *sandbox, const struct error *failure)
{
    const char *reason = error_get_detail(failure, "reason");
    bool is_hosts_fault = !reason && (failure->kind == ERROR_CAPACITY || failure->kind == ERROR_UNAVAILABLE);
    if (!sandbox->facts.owes_recovery || is_hosts_fault)
        return;
    if (failure->kind == ERROR_QUOTA || failure->kind == ERROR_FORBIDDEN)
        facts_set_failure(&sandbox->facts, "recovery_refused", failure->message);
    else
        sandbox_note_loss(sandbox, reason ? reason : "boot_failed", failure->message);
}

/* This operation is a rollback that has taken effect, so it has succeeded whatever follows. */
static bool has_rolled_back(const struct job *job)
{
    return strcmp(job->sandbox->facts.rolled_back_by.text, job->operation_id) == 0;
}

/* Sets `state` to where the operation has left the sandbox. */
static int perform(struct job *job, struct operation *operation, Bus__Sandbox__State *state, struct error *err)
{
    if (has_rolled_back(job))
        return claim(job, operation, *state, err);

    /* A restore that was cut short may have left its VM loaded and paused. */
    bool is_half_restored = operation->was_interrupted && operation->action == BUS__OPERATION__ACTION__RESTORE;
    enum variant variant = VARIANT_PLAIN;
    int planned = *state == BUS__SANDBOX__STATE__DELETED ? 0 : plan_job(job, operation->action, &variant, err);
    const struct transition *row =
        planned < 0
            ? NULL
            : lifecycle_find(*state, is_half_restored ? BUS__OPERATION__ACTION__WAKE : operation->action, variant);

    int r = claim(job, operation, row && !row->keeps_state ? row->during : *state, err);
    if (planned < 0)
        r = planned;
    else if (!row)
        return refuse_action(operation->action, *state, err);
    if (r >= 0)
        r = steps_run(job, row->steps, err);

    if (r >= 0 && !row->keeps_state) {
        *state = row->to;
        if (*state == BUS__SANDBOX__STATE__RUNNING)
            idle_restart_clock(job->sandbox);
    } else if (r < 0) {
        if (operation->action == BUS__OPERATION__ACTION__RECOVER)
            note_failed_recovery(job->sandbox, err);
        undo(job, err);
        *state = job->facts.place.disk.text[0] ? facts_state(&job->facts) : BUS__SANDBOX__STATE__DELETED;
    }
    if (r >= 0 || !has_rolled_back(job))
        return r;
    log_warn("%s: after its rollback: %s", job->sandbox->id.text, err->message);
    return 0;
}

int job_run_operation(struct sandbox *sandbox, struct operation *operation, struct error *err)
{
    CLEANUP(job_clear) struct job job = job_of(sandbox, operation->id.text);
    Bus__Sandbox__State state = sandbox_state(sandbox);
    if (state != BUS__SANDBOX__STATE__DELETED)
        state = facts_state(&job.facts);
    int r = perform(&job, operation, &state, err);

    struct failure_view view;
    Bus__Operation record = operation_to_record(sandbox, operation);
    record.state = r < 0 ? BUS__OPERATION__STATE__FAILED : BUS__OPERATION__STATE__SUCCEEDED;
    record.failure = r < 0 ? failure_view_init(&view, err) : NULL;
    record.result_state = state;
    record.completed_at_ms = clock_unix_ms();
    const Bus__StoredSnapshot *snapshot = job.snapshot ? job.snapshot : job.source;
    if (r >= 0) {
        record.snapshot_id = snapshot                ? snapshot->record->id
                             : has_rolled_back(&job) ? job.facts.rolled_back_to.text
                                                     : "";
        record.standstill_us = job.copy.standstill_us;
    }
    const char *action = action_name(operation->action);
    struct lifecycle_event audited = {
        record.id, action, state, operation->is_automatic, r < 0 ? err->message : NULL, record.snapshot_id
    };
    audit_note(sandbox->worker->audit, sandbox->id, audit_record_of_lifecycle(&audited));
    Bus__Event__Kind event = r < 0 ? BUS__EVENT__KIND__FAILED : BUS__EVENT__KIND__COMPLETED;
    conclude(&job, state, (struct db_change){ .operation = &record, .event = event });
    janitor_expect(sandbox->worker->janitor, record.completed_at_ms + sandbox->worker->settings->history_ms);

    /* A refusal is the client's affair, and an alert should not count it. */
    bool is_fault =
        r < 0 && (err->kind == ERROR_INTERNAL || err->kind == ERROR_TIMEOUT || err->kind == ERROR_UNAVAILABLE);
    metric_observe(&operations, action,
                   r >= 0     ? "succeeded"
                   : is_fault ? "failed"
                              : "refused",
                   (double)(int64_t)(record.completed_at_ms - record.created_at_ms) / 1000);
    if (r < 0)
        log_warn("%s: %s failed: %s", sandbox->id.text, action, err->message);
    else
        log_info("%s: %s%s: %s", sandbox->id.text, operation->is_automatic ? "automatic " : "", action,
                 state_name(state));
    return r;
}

#include "services/vmm-worker/lifecycle/runner.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/workqueue.h"
#include "services/vmm-worker/inspect/helper.h"
#include "services/vmm-worker/lifecycle/capacity.h"
#include "services/vmm-worker/lifecycle/idle.h"
#include "services/vmm-worker/lifecycle/job.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/table.h"
#include "services/vmm-worker/move/fence.h"
#include "services/vmm-worker/move/keeper.h"
#include "services/vmm-worker/publish/report.h"
#include "services/vmm-worker/snapshot/rolling.h"

#define SUBMIT_RETRY_MS 1000
#define WAKE_RETRY_MS 2000

/* A guest can break its channel as often as it likes. Each failure doubles the pause, up to about a minute. */
#define MEND_PAUSE_MS 1000U
#define MEND_DOUBLINGS_MAX 6

static void set_alarm(struct sandbox *sandbox, struct deadline at)
{
    alarms_set(sandbox->worker->alarms, &sandbox->alarm, at);
}

static bool needs_mending(struct sandbox *sandbox)
{
    bool is_running = facts_state(&sandbox->facts) == BUS__SANDBOX__STATE__RUNNING;
    return sandbox->needs_mending || (is_running && !channel_is_connected(sandbox->channel));
}

static void mend_if_due(struct sandbox *sandbox)
{
    if (job_vm_has_ended(sandbox) || (needs_mending(sandbox) && deadline_passed(sandbox->next_mend))) {
        struct error err = { 0 };
        if (job_mend(sandbox, &err) >= 0) {
            sandbox->failed_mend_count = 0;
        } else {
            log_warn("%s: cannot reach its VM: %s", sandbox->id.text, err.message);
            if (sandbox->failed_mend_count < MEND_DOUBLINGS_MAX)
                sandbox->failed_mend_count++;
        }
        sandbox->next_mend = deadline_in(MEND_PAUSE_MS << sandbox->failed_mend_count);
    }
    if (needs_mending(sandbox))
        set_alarm(sandbox, sandbox->next_mend);
}

/* These must work on a VM that is past mending. */
static bool discards_vm(const struct operation *operation)
{
    return operation->action == BUS__OPERATION__ACTION__DELETE || operation->action == BUS__OPERATION__ACTION__KILL;
}

static bool take_wish_to_wake(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    bool wanted =
        sandbox->wants_wake && !(sandbox->sleeps_through_use && sandbox->state == BUS__SANDBOX__STATE__SUSPENDED);
    sandbox->wants_wake = false;
    return wanted;
}

/* Calls wait through one boot, but not through the pause before the next. */
static void pace_recovery(struct sandbox *sandbox, int result, const struct error *failure)
{
    if (result >= 0 || !sandbox->facts.owes_recovery) {
        sandbox->failed_recovery_count = 0;
        return;
    }
    channel_fail(sandbox->channel, NULL, failure);
    sandbox->next_recovery = deadline_in(MEND_PAUSE_MS << sandbox->failed_recovery_count);
    if (sandbox->failed_recovery_count < MEND_DOUBLINGS_MAX)
        sandbox->failed_recovery_count++;
}

static void run_operation(struct sandbox *sandbox, struct operation *operation)
{
    /* Uses from before a client's pause have been served, and must not undo it. */
    if (!operation->is_automatic && facts_state(&sandbox->facts) == BUS__SANDBOX__STATE__RUNNING)
        take_wish_to_wake(sandbox);

    keeper_note_operation(sandbox);
    struct error err = { 0 };
    log_set_request(operation->request_id);
    sandbox->worker->operation_count++;
    int r = job_run_operation(sandbox, operation, &err);
    sandbox->worker->operation_count--;
    log_set_request(NULL);
    if (operation->action == BUS__OPERATION__ACTION__RECOVER)
        pace_recovery(sandbox, r, &err);
    if (r < 0) {
        sandbox->last_failure = err;
        sandbox->next_mend = deadline_in(0);
        if (operation->is_automatic && operation->action == BUS__OPERATION__ACTION__WAKE) {
            channel_fail(sandbox->channel, NULL, &err);
            sandbox->next_wake = deadline_in(WAKE_RETRY_MS);
        }
    }
    operation_drop_first(sandbox);
}

/* However many uses there are, they make one wake at a time, and a full host refuses them with no operation. */
static bool wake_if_used(struct sandbox *sandbox)
{
    Bus__Sandbox__State state = facts_state(&sandbox->facts);
    if (state != BUS__SANDBOX__STATE__PAUSED && state != BUS__SANDBOX__STATE__SUSPENDED)
        return false;
    if (!deadline_passed(sandbox->next_wake)) {
        set_alarm(sandbox, sandbox->next_wake);
        return false;
    }
    if (!take_wish_to_wake(sandbox))
        return false;

    struct error err = { 0 };
    struct share share = { sandbox->facts.place.size.vcpus, sandbox->facts.place.size.memory_mib };
    int r = sandbox->facts.has_vm ? 0 : capacity_check_share(sandbox->worker->capacity, share, &err);
    if (r >= 0)
        r = operation_accept_automatic(sandbox, BUS__OPERATION__ACTION__WAKE, &err);
    if (r < 0) {
        error_prefix(&err, "cannot wake the sandbox");
        channel_fail(sandbox->channel, NULL, &err);
    }
    return r >= 0;
}

static bool suspend_to_evacuate(struct sandbox *sandbox)
{
    if (!sandbox->machine || sandbox->tried_evacuating)
        return false;
    sandbox->tried_evacuating = true;
    return operation_accept_automatic(sandbox, BUS__OPERATION__ACTION__SUSPEND, &sandbox->last_failure) >= 0;
}

/* A stop needs no VM either. On a host that is shutting down, the next start does it. */
static void recover_if_owed(struct sandbox *sandbox)
{
    const struct operation *first = operation_first(sandbox);
    if (!sandbox->facts.owes_recovery || sandbox->worker->is_evacuating ||
        (first && (first->action == BUS__OPERATION__ACTION__RECOVER || first->action == BUS__OPERATION__ACTION__STOP)))
        return;
    if (!deadline_passed(sandbox->next_recovery)) {
        set_alarm(sandbox, sandbox->next_recovery);
        return;
    }
    struct error err = { 0 };
    if (operation_accept_automatic(sandbox, BUS__OPERATION__ACTION__RECOVER, &err) < 0) {
        log_warn("%s: cannot begin its recovery: %s", sandbox->id.text, err.message);
        set_alarm(sandbox, deadline_in(SUBMIT_RETRY_MS));
    }
}

/* Does the most pressing thing. Returns whether there may be more. */
static bool tend(struct sandbox *sandbox)
{
    keeper_collect(sandbox);
    if (sandbox->is_away) {
        error_format(&sandbox->last_failure, ERROR_CONFLICT, 0, "it is moving to another host");
        fence_tend(sandbox);
        return false;
    }
    struct operation *operation = operation_first(sandbox);
    bool is_deleted = sandbox_state(sandbox) == BUS__SANDBOX__STATE__DELETED;
    if (!is_deleted && !(operation && discards_vm(operation))) {
        mend_if_due(sandbox);
        recover_if_owed(sandbox);
        operation = operation_first(sandbox);
    }
    if (operation) {
        run_operation(sandbox, operation);
        return true;
    }
    if (is_deleted)
        return false;
    if (sandbox->worker->is_evacuating)
        return suspend_to_evacuate(sandbox);
    sandbox->tried_evacuating = false;
    if (wake_if_used(sandbox) || idle_tend(sandbox))
        return true;
    rolling_tend(sandbox);
    keeper_tend(sandbox);
    return false;
}

static bool take_kick_or_leave(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    sandbox->has_runner = sandbox->is_kicked;
    sandbox->is_kicked = false;
    if (!sandbox->has_runner)
        pthread_cond_broadcast(&sandbox->runner_left);
    return sandbox->has_runner;
}

static void run(void *argument)
{
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = argument;
    while (take_kick_or_leave(sandbox))
        while (tend(sandbox))
            ;
}

void runner_kick_locked(struct sandbox *sandbox)
{
    sandbox->is_kicked = true;
    if (sandbox->has_runner || !sandbox->worker->is_started)
        return;
    sandbox->has_runner = workqueue_submit_for(sandbox->worker->pool, sandbox->tenant.text, run, sandbox) >= 0;
    /* The runner cannot get as far as dropping this reference while the lock is held. */
    if (sandbox->has_runner)
        sandbox_ref(sandbox);
    else
        set_alarm(sandbox, deadline_in(SUBMIT_RETRY_MS));
}

void runner_kick(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    runner_kick_locked(sandbox);
}

int runner_borrow(struct sandbox *sandbox, struct deadline deadline, struct error *err)
{
    LOCK_SCOPE(&sandbox->lock);
    while (sandbox->has_runner)
        if (deadline_cond_wait(deadline, &sandbox->runner_left, &sandbox->lock) < 0)
            return error_set(err, -ETIMEDOUT, "the sandbox is still busy with other operations");
    sandbox->has_runner = true;
    return 0;
}

void runner_give_back(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    sandbox->has_runner = false;
    runner_kick_locked(sandbox);
}

static void kick_visited(struct sandbox *sandbox, void *context)
{
    (void)context;
    runner_kick(sandbox);
}

void runner_kick_all(struct worker *worker)
{
    registry_visit(worker->registry, kick_visited, NULL);
}

void runner_kick_slot(void *context, unsigned slot)
{
    struct worker *worker = context;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find_slot(worker->registry, slot);
    if (sandbox)
        runner_kick(sandbox);
}

void runner_ring(void *context, const char *sandbox_id)
{
    struct worker *worker = context;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find(worker->registry, sandbox_id);
    if (sandbox)
        runner_kick(sandbox);
}

struct evacuation {
    int result;
    struct error *err;
};

static void await_evacuated(struct sandbox *sandbox, void *context)
{
    struct evacuation *evacuation = context;
    /* Time for an operation that was under way, and then the suspend. */
    struct deadline deadline = deadline_in(sandbox->worker->settings->step_timeout_ms * TRANSITION_STEPS_MAX);
    LOCK_SCOPE(&sandbox->lock);
    while (sandbox->has_runner && deadline_cond_wait(deadline, &sandbox->runner_left, &sandbox->lock) == 0)
        ;
    if (sandbox->has_runner || sandbox->slot >= 0)
        evacuation->result = error_set(evacuation->err, -EBUSY, "cannot suspend %s: %s", sandbox->id.text,
                                       sandbox->has_runner ? "it is still busy" : sandbox->last_failure.message);
}

static void set_evacuating(struct worker *worker, bool is_evacuating)
{
    {
        LOCK_SCOPE(&worker->admission_lock);
        worker->is_evacuating = is_evacuating;
    }
    report_changed(worker->report);
    runner_kick_all(worker);
}

int runner_evacuate(struct worker *worker, struct error *err)
{
    if (!worker->is_started)
        return error_refuse(err, ERROR_UNAVAILABLE, "the worker is still starting");

    struct evacuation evacuation = { .err = err };
    set_evacuating(worker, true);
    helpers_drain(worker->helpers);
    registry_visit(worker->registry, await_evacuated, &evacuation);
    if (evacuation.result < 0)
        set_evacuating(worker, false);
    else
        machines_drain(worker->machines);
    return evacuation.result;
}

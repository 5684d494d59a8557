#include "services/vmm-worker/move/fence.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "proto/scheduler.pb-c.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/blob/blob.h"
#include "services/vmm-worker/db/meters.h"
#include "services/vmm-worker/db/sealed.h"
#include "services/vmm-worker/lifecycle/operation.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/lifecycle/steps.h"
#include "services/vmm-worker/move/sweep.h"
#include "services/vmm-worker/publish/polls.h"
#include "services/vmm-worker/snapshot/custody.h"
#include "services/vmm-worker/tenancy/bookkeeper.h"

/* A scheduler says when to look. This is for one that has died first. */
#define LOOK_AGAIN_MS 5000

/* `out` stays NULL if there is none. */
static int read_owner(struct worker *worker, const char *sandbox_id, Bus__Owner **out, struct error *err)
{
    int r = bucket_get(worker->bus, BUCKET_OWNERS, sandbox_id, &bus__owner__descriptor, out, NULL, err);
    return r == -ENOENT ? 0 : r;
}

void fence_set_away(struct sandbox *sandbox, bool is_away)
{
    {
        /* Whoever holds either lock has finished, and whoever takes it next sees this. */
        LOCK_SCOPE(&sandbox->record_lock);
        pthread_mutex_lock(&sandbox->lock);
        sandbox->is_away = is_away;
        pthread_mutex_unlock(&sandbox->lock);
    }
    struct error moved = { 0 };
    if (sandbox_check_here(sandbox, &moved) < 0) {
        channel_fail(sandbox->channel, NULL, &moved);
        polls_notify(sandbox->worker->polls, sandbox->id);
    }
}

int fence_check_here(struct worker *worker, const char *sandbox_id, struct error *err)
{
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find(worker->registry, sandbox_id);
    if (sandbox || !blob_store_is_shared(worker->blobs))
        return sandbox ? sandbox_check_here(sandbox, err) : 0;
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    int r = read_owner(worker, sandbox_id, &owner, err);
    return owner && owner->host[0] && owner->generation > 1 ? sandbox_refuse_moved(err) : r;
}

static void destroy_vm(struct sandbox *sandbox)
{
    facts_drop_memory(&sandbox->facts);
    step_destroy_vm.run(&(struct job){ sandbox }, deadline_in(0), NULL);
}

/* The VM is kept, since the sandbox may yet come back to it. */
static int freeze(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->facts.is_frozen)
        return 0;
    fence_set_away(sandbox, true);
    struct deadline deadline = deadline_in(sandbox->worker->settings->step_timeout_ms / 4);
    if (sandbox->machine && machine_pause(sandbox->machine, deadline, err) < 0) {
        sandbox_note_loss(sandbox, "vmm_exited", err->message);
        destroy_vm(sandbox);
    }
    log_warn("%s: frozen, since it has been given to another host", sandbox->id.text);
    sandbox->facts.is_frozen = true;
    return db_apply(sandbox->worker->db, sandbox->id.text, &(struct db_change){ .facts = &sandbox->facts }, err);
}

/* It leaves the registry last: the sandbox may come back, and would hold its volumes under the same ID. */
int fence_discard(struct sandbox *sandbox, struct error *err)
{
    struct worker *worker = sandbox->worker;
    destroy_vm(sandbox);
    sandbox_release(sandbox);
    audit_drain(worker->audit);
    /* A copy that was not given up has been replaced at some time, and is not charged for that time too. */
    bool was_released = sandbox->record->upload && sandbox->record->upload->is_released;
    uint64_t until_ms = was_released ? clock_unix_ms() : METER_UNKNOWN_TIME;
    int r =
        was_released ? db_accrue_usage(worker->db, until_ms, err) : db_stop_meter(worker->db, sandbox->id.text, err);
    if (r >= 0)
        r = snapshots_disown(worker, sandbox->id.text, err);
    if (r >= 0)
        r = db_forget_sandbox(worker->db, sandbox->id.text, until_ms, err);
    if (r >= 0)
        r = db_sync(worker->db, err);
    if (r < 0)
        return r;
    /* It may be sealed on its new host at any time. */
    if (db_scrub(worker->db, err) < 0)
        log_warn("%s: cannot wipe its rows: %s", sandbox->id.text, err->message);

    while (operation_first(sandbox))
        operation_drop_first(sandbox);
    machines_release_volumes(worker->machines, sandbox->id.text, NULL, 0);
    {
        LOCK_SCOPE(&sandbox->lock);
        sandbox->state = BUS__SANDBOX__STATE__DELETED;
    }
    registry_remove(worker->registry, sandbox);
    sweep_kick(worker->sweep);
    bookkeeper_kick(worker->bookkeeper);
    log_info("%s: another host has it now", sandbox->id.text);
    return 0;
}

/* Returns 1 if another host has taken the sandbox over, 0 if none has yet, or a negative errno. */
static int is_adopted(struct sandbox *sandbox, struct error *err)
{
    struct worker *worker = sandbox->worker;
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = bucket_get(worker->bus, BUCKET_SANDBOXES, sandbox->id.text, &bus__sandbox__descriptor, &record, NULL, err);
    if (r != -ENOENT)
        return r < 0 ? r : record->generation > sandbox->generation;
    /* An owner with no host is what a deletion leaves. */
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    r = read_owner(worker, sandbox->id.text, &owner, err);
    return owner ? !owner->host[0] && owner->generation > sandbox->generation : r;
}

static int settle(struct sandbox *sandbox, struct error *err)
{
    if (!sandbox->is_away || sandbox_state(sandbox) == BUS__SANDBOX__STATE__DELETED)
        return 0;
    int r = freeze(sandbox, err);
    if (r >= 0)
        r = is_adopted(sandbox, err);
    return r > 0 ? fence_discard(sandbox, err) : r;
}

void fence_tend(struct sandbox *sandbox)
{
    struct error err = { 0 };
    if (settle(sandbox, &err) < 0)
        log_warn("%s: cannot let go of it yet: %s", sandbox->id.text, err.message);
    if (sandbox_state(sandbox) != BUS__SANDBOX__STATE__DELETED)
        alarms_set(sandbox->worker->alarms, &sandbox->alarm, deadline_in(LOOK_AGAIN_MS));
}

/* An adoption by this host raises the generation under the same lock, so it cannot be taken for another's. */
static bool mark_if_superseded(struct sandbox *sandbox, const Bus__Owner *owner)
{
    LOCK_SCOPE(&sandbox->record_lock);
    bool is_superseded = owner && owner->generation > sandbox->generation;
    if (is_superseded)
        sandbox->is_away = true;
    return is_superseded;
}

int fence_one(struct sandbox *sandbox, struct error *err)
{
    struct worker *worker = sandbox->worker;
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    int r = read_owner(worker, sandbox->id.text, &owner, err);
    if (r < 0 || !mark_if_superseded(sandbox, owner))
        return r;
    /* Its runner does the rest once the worker has started, or has finished what it is doing. */
    runner_kick(sandbox);
    if (!worker->is_started)
        return error_refuse(err, ERROR_UNAVAILABLE, "the worker is still starting");
    r = runner_borrow(sandbox, deadline_in(worker->settings->step_timeout_ms), err);
    if (r < 0)
        return r;
    r = settle(sandbox, err);
    runner_give_back(sandbox);
    return r;
}

struct round {
    int result;
    struct error *err;
};

static void fence_visited(struct sandbox *sandbox, void *context)
{
    struct round *round = context;
    struct error err = { 0 };
    int r = round->result == 0 || bus_is_connected(sandbox->worker->bus) ? fence_one(sandbox, &err) : 0;
    if (r < 0) {
        round->result = r;
        *round->err = err;
    }
}

int fence_all(struct worker *worker, struct error *err)
{
    struct round round = { .err = err };
    if (blob_store_is_shared(worker->blobs))
        registry_visit(worker->registry, fence_visited, &round);
    return round.result;
}

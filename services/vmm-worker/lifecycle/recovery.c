#include "services/vmm-worker/lifecycle/recovery.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/vmm-worker/db/history.h"
#include "services/vmm-worker/db/meters.h"
#include "services/vmm-worker/db/sessions.h"
#include "services/vmm-worker/db/snapshots.h"
#include "services/vmm-worker/lifecycle/capacity.h"
#include "services/vmm-worker/lifecycle/operation.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/snapshot/store.h"

#include <string.h>

static int load_sandbox(void *context, const Bus__Sandbox *record, const struct facts *facts, struct error *err)
{
    struct worker *worker = context;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = sandbox_new(worker, record);
    if (!sandbox || registry_add(worker->registry, sandbox) < 0)
        return error_no_memory(err);
    sandbox->facts = *facts;
    sandbox->is_away = facts->is_frozen;
    sandbox->needs_mending = facts->has_vm || facts_state(facts) != record->state;
    if (facts->has_vm) {
        sandbox->slot = (int)facts->place.slot;
        sandbox->reserved = (struct share){ facts->place.size.vcpus, facts->place.size.memory_mib };
        capacity_force(worker->capacity, sandbox->reserved);
    }
    return 0;
}

static int load_operation(void *context, const Bus__Operation *operation, struct error *err)
{
    struct worker *worker = context;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find(worker->registry, operation->sandbox_id);
    if (!sandbox) {
        /* It was queued behind a delete. Ending it takes this stand-in out of the registry again. */
        Bus__Sandbox record = BUS__SANDBOX__INIT;
        record.id = operation->sandbox_id;
        record.tenant = operation->tenant;
        record.state = BUS__SANDBOX__STATE__DELETED;
        sandbox = sandbox_new(worker, &record);
        if (!sandbox || registry_add(worker->registry, sandbox) < 0)
            return error_no_memory(err);
    }
    return operation_requeue(sandbox, operation) < 0 ? error_no_memory(err) : 0;
}

static int load_revocation(void *context, const char *sandbox_id, const char *id)
{
    struct worker *worker = context;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find(worker->registry, sandbox_id);
    return sandbox ? revoked_add(&sandbox->revoked, id) : 0;
}

int recovery_load(struct worker *worker, struct error *err)
{
    int r = db_forget_unborn(worker->db, err);
    if (r >= 0)
        r = db_list_sandboxes(worker->db, load_sandbox, worker, err);
    if (r >= 0)
        r = db_list_unended(worker->db, load_operation, worker, err);
    return r < 0 ? r : db_list_revoked(worker->db, load_revocation, worker, err);
}

static int load_own_operation(void *context, const Bus__Operation *operation, struct error *err)
{
    struct sandbox *sandbox = context;
    return strcmp(operation->sandbox_id, sandbox->id.text) == 0 ? load_operation(sandbox->worker, operation, err) : 0;
}

static int load_own_revocation(void *context, const char *sandbox_id, const char *id)
{
    struct sandbox *sandbox = context;
    return strcmp(sandbox_id, sandbox->id.text) == 0 ? revoked_add(&sandbox->revoked, id) : 0;
}

int recovery_load_one(struct sandbox *sandbox, struct error *err)
{
    int r = db_list_unended(sandbox->worker->db, load_own_operation, sandbox, err);
    return r < 0 ? r : db_list_revoked(sandbox->worker->db, load_own_revocation, sandbox, err);
}

struct adoption {
    struct machines *machines;
    int result;
    struct error *err;
};

static void adopt_vm(struct sandbox *sandbox, struct machines *machines)
{
    struct deadline deadline = deadline_in(sandbox->worker->settings->step_timeout_ms / 4);
    struct machine *machine = NULL;
    struct error cause = { 0 };
    int r = machine_adopt(machines, &sandbox->facts.place, sandbox->channel, deadline, &machine, &cause);
    sandbox_swap_machine(sandbox, machine);
    if (r >= 0)
        return;

    sandbox->slot = -1;
    struct error err = { 0 };
    if (db_stop_meter(sandbox->worker->db, sandbox->id.text, &err) < 0)
        log_warn("%s: cannot stop its meter: %s", sandbox->id.text, err.message);
    const char *reason = error_get_detail(&cause, "reason");
    sandbox_note_loss(sandbox, reason ? reason : "vmm_exited", cause.message);
    if (!sandbox->facts.owes_recovery)
        sandbox_release(sandbox);
}

static void adopt(struct sandbox *sandbox, void *context)
{
    struct adoption *adoption = context;
    if (sandbox->facts.has_vm)
        adopt_vm(sandbox, adoption->machines);
    struct volume_name volumes[FACTS_VOLUMES];
    facts_list_volumes(&sandbox->facts, volumes);
    if (adoption->result == 0)
        adoption->result =
            machines_hold_volumes(adoption->machines, sandbox->id.text, volumes, FACTS_VOLUMES, adoption->err);
}

static int hold_snapshot(void *machines, const Bus__StoredSnapshot *stored, struct error *err)
{
    return snapshot_hold(machines, stored->record->id, stored, err);
}

int recovery_start(struct worker *worker, struct machines *machines, struct error *err)
{
    struct adoption adoption = { machines, 0, err };
    registry_visit(worker->registry, adopt, &adoption);
    int r = adoption.result;
    if (r >= 0)
        r = db_list_snapshots(worker->db, hold_snapshot, machines, err);
    /* The last worker may have left deletions that it never synced. */
    if (r >= 0)
        r = db_sync(worker->db, err);
    if (r < 0)
        return r;
    worker->machines = machines;

    r = machines_start(machines, err);
    if (r < 0)
        return r;
    worker->is_started = true;
    runner_kick_all(worker);
    snapshots_sweep(worker);
    return 0;
}

/* Nothing is recorded until the volumes are verified and the VM is loaded, and the guest runs only after that. So
 * whatever can refuse a sandbox does so while another host can still have it. */
#include "services/vmm-worker/move/arrival.h"
#include "services/vmm-worker/snapshot/custody.h"
#include "services/vmm-worker/tenancy/bookkeeper.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/names.h"
#include "lib/text.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/blob/blob.h"
#include "services/vmm-worker/lifecycle/janitor.h"
#include "services/vmm-worker/lifecycle/operation.h"
#include "services/vmm-worker/lifecycle/recovery.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/lifecycle/table.h"
#include "services/vmm-worker/move/grants.h"
#include "services/vmm-worker/move/note.h"
#include "services/vmm-worker/move/resumption.h"
#include "services/vmm-worker/move/shipment.h"
#include "services/vmm-worker/move/stow.h"
#include "services/vmm-worker/publish/outbox.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define PUBLISH_WAIT_MS 10000
#define MESSAGE_SIZE 256

struct arrival {
    const Bus__AdoptRequest *request;
    const Bus__Sandbox *newest;
    struct job job;
    struct data_key key;
    Bus__Dossier *dossier;
    struct resumption plan;
    char message[MESSAGE_SIZE]; /* Of a recovery. */
};

static void arrival_clear(struct arrival *arrival)
{
    data_key_clear(&arrival->key);
    message_free(arrival->dossier);
    sandbox_unrefp(&arrival->job.sandbox);
}

static bool loads_vm(const struct arrival *arrival)
{
    return arrival->plan.state == BUS__SANDBOX__STATE__RUNNING || arrival->plan.state == BUS__SANDBOX__STATE__PAUSED;
}

static int read_dossier(struct arrival *arrival, struct error *err)
{
    struct sandbox *sandbox = arrival->job.sandbox;
    const Bus__Upload *upload = arrival->newest->upload;
    CLEANUP(bundle_freep) struct bundle *bundle = NULL;
    int r = upload->is_sealed ? sandbox_fetch_key(sandbox, &arrival->key, err) : 0;
    if (r >= 0)
        r = bundle_open(sandbox->worker->blobs, upload->rows, &arrival->key, transfer_deadline(sandbox->worker),
                        &bundle, err);
    if (r >= 0)
        r = note_read(bundle_note(bundle), sandbox->id.text, &arrival->dossier, err);
    if (r < 0 || !upload->newer_network.len)
        return r;

    Bus__StoredNetwork *network = arrival->dossier->network;
    message_free(network->network);
    network->network = bus__network_policy__unpack(NULL, upload->newer_network.len, upload->newer_network.data);
    if (!network->network || !network->network->policy)
        return error_refuse(err, ERROR_PRECONDITION, "its newest policy is damaged");
    /* A policy that has come and gone since may have had grants. */
    network->had_grants = true;
    return 0;
}

static int check_fit(struct arrival *arrival, struct error *err)
{
    struct worker *worker = arrival->job.sandbox->worker;
    const char *needed = arrival->newest->upload->compatibility;
    if (arrival->job.facts.is_saved && !machines_can_load(worker->machines, needed))
        return error_refuse(err, ERROR_PRECONDITION, "its memory was saved on \"%s\", and the host %s has \"%s\"",
                            needed, worker->host_name, worker->compatibility);
    const Bus__Resources *size = arrival->newest->resources;
    struct share share = { size->vcpu, size->memory_mib };
    int r = capacity_check_size(worker->capacity, size, err);
    if (r < 0)
        return r;
    if (loads_vm(arrival) || arrival->job.facts.owes_recovery)
        return sandbox_reserve(arrival->job.sandbox, share, err);
    return arrival->request->needs_room ? capacity_check_share(worker->capacity, share, err) : 0;
}

static int prepare(struct arrival *arrival, struct error *err)
{
    struct job *job = &arrival->job;
    struct sandbox *sandbox = job->sandbox;
    int r = read_dossier(arrival, err);
    if (r < 0)
        return r;
    job->facts = facts_from_stored(arrival->dossier->facts);
    arrival->plan =
        resumption_plan(arrival->newest, sandbox->generation, arrival->request->gives_up_memory, &job->facts);

    r = check_fit(arrival, err);
    if (r >= 0 && !job->facts.is_stowed)
        r = stow_fetch_volumes(sandbox, arrival->newest->upload->volumes, &arrival->key, &job->facts, err);
    if (r >= 0 && loads_vm(arrival))
        r = steps_run(job, lifecycle_load_arrival, err);
    /* As after a rollback, the VM is recorded as what it will be, and a mend makes it so. */
    job->facts.is_paused = arrival->plan.state == BUS__SANDBOX__STATE__PAUSED;
    if (r >= 0 && arrival->plan.is_rewound)
        r = grants_catch_up(sandbox, arrival->dossier->network, err);
    return r;
}

static Bus__Recovery *describe_recovery(struct arrival *arrival, Bus__Recovery *recovery)
{
    const Bus__Sandbox *newest = arrival->newest;
    bus__recovery__init(recovery);
    recovery->count = 1 + (newest->recovery ? newest->recovery->count : 0);
    recovery->at_ms = clock_unix_ms();
    recovery->checkpoint_at_ms = newest->upload->taken_at_ms;
    recovery->reason = REASON_HOST_LOST;
    recovery->message = arrival->message;
    text_format(arrival->message, sizeof(arrival->message),
                "the host %s was lost, and the sandbox came back from a checkpoint that was %" PRIu64 " s old%s",
                newest->host, (recovery->at_ms - MIN(recovery->checkpoint_at_ms, recovery->at_ms)) / 1000,
                arrival->job.facts.owes_recovery ? ", with its disk but not its processes" : "");
    return recovery;
}

static int commit(struct arrival *arrival, struct error *err)
{
    struct sandbox *sandbox = arrival->job.sandbox;
    struct worker *worker = sandbox->worker;
    CLEANUP(freep) char *seal = NULL;
    Bus__Dossier dossier = *arrival->dossier;
    int r = audit_take_over_seal(worker->audit, sandbox->id, dossier.audit_seal, dossier.audit_public_key, &seal, err);
    if (r < 0)
        return r;
    dossier.audit_seal = seal;

    LOCK_SCOPE(&sandbox->record_lock);
    Bus__Sandbox record = *sandbox->record;
    Bus__Upload upload = *record.upload;
    Bus__Recovery recovery;
    upload.is_released = false;
    record.upload = &upload;
    record.state = arrival->plan.state;
    record.compatibility = arrival->job.facts.place.image.text[0] ? upload.compatibility : "";
    record.updated_at_ms = clock_unix_ms();
    if (arrival->plan.is_rewound)
        record.recovery = describe_recovery(arrival, &recovery);
    struct db_change change = { .record = &record,
                                .facts = &arrival->job.facts,
                                .network = dossier.network,
                                .changes_upload = true,
                                .dossier = &dossier,
                                .is_rewound = arrival->plan.is_rewound };
    return sandbox_commit(sandbox, &change, err);
}

/* It is away until its queue is loaded, so that no request gets ahead of those that came with it. */
static int admit(struct arrival *arrival, struct error *err)
{
    struct sandbox *sandbox = arrival->job.sandbox;
    struct worker *worker = sandbox->worker;
    {
        LOCK_SCOPE(&worker->admission_lock);
        if (worker->is_evacuating)
            return error_refuse(err, ERROR_CAPACITY, "the host is shutting down");
        if (registry_add(worker->registry, sandbox) < 0)
            return error_no_memory(err);
    }
    int r = commit(arrival, err);
    if (r < 0)
        return r;
    sandbox->facts = arrival->job.facts;
    r = recovery_load_one(sandbox, err);
    if (r < 0)
        db_forget_sandbox(worker->db, sandbox->id.text, clock_unix_ms(), &(struct error){ 0 });
    return r;
}

static void abandon(struct sandbox *sandbox)
{
    machine_destroy(sandbox_swap_machine(sandbox, NULL));
    sandbox_release(sandbox);
    machines_release_volumes(sandbox->worker->machines, sandbox->id.text, NULL, 0);
    while (operation_first(sandbox))
        operation_drop_first(sandbox);
    registry_remove(sandbox->worker->registry, sandbox);
    LOCK_SCOPE(&sandbox->lock);
    sandbox->state = BUS__SANDBOX__STATE__DELETED;
}

static void set_going(struct arrival *arrival)
{
    struct sandbox *sandbox = arrival->job.sandbox;
    struct worker *worker = sandbox->worker;
    const struct resumption *plan = &arrival->plan;
    const char *action = plan->is_rewound ? REASON_HOST_LOST : "move";
    struct lifecycle_event event = { NULL, action, plan->state, true, plan->is_rewound ? arrival->message : NULL };
    audit_note(worker->audit, sandbox->id, audit_record_of_lifecycle(&event));
    log_info("%s: adopted from %s (%s): %s", sandbox->id.text, arrival->newest->host, action, state_name(plan->state));

    sandbox->needs_mending = sandbox->facts.has_vm;
    sandbox->wants_wake = plan->wants_wake;
    sandbox->is_away = false;
    struct error err = { 0 };
    if (plan->wants_deletion && operation_accept_automatic(sandbox, BUS__OPERATION__ACTION__DELETE, &err) < 0)
        log_warn("%s: cannot finish its deletion: %s", sandbox->id.text, err.message);
    /* The rows that came with it may be due before any that were here. */
    janitor_expect(worker->janitor, clock_unix_ms());
    bookkeeper_kick(worker->bookkeeper);
    outbox_flush(worker->outbox, deadline_in(PUBLISH_WAIT_MS));
}

int arrival_run(struct worker *worker, const Bus__AdoptRequest *request, const Bus__Sandbox *newest,
                struct sandbox **out, struct error *err)
{
    if (!newest->upload || !newest->resources || !newest->idle)
        return error_refuse(err, ERROR_NOT_FOUND, "the sandbox has never been uploaded");
    Bus__Sandbox record = *newest;
    record.host = worker->host_name;
    record.generation = request->target->generation;
    CLEANUP(arrival_clear) struct arrival arrival = { request, newest, { sandbox_new(worker, &record) } };
    struct sandbox *sandbox = arrival.job.sandbox;
    if (!sandbox)
        return error_no_memory(err);
    sandbox->has_runner = true;
    sandbox->is_away = true;

    int r = prepare(&arrival, err);
    if (r >= 0)
        r = snapshots_adopt(worker, sandbox->tenant.text, sandbox->id.text, err);
    if (r >= 0)
        r = admit(&arrival, err);
    if (r < 0) {
        log_warn("%s: cannot adopt it: %s", sandbox->id.text, err->message);
        abandon(sandbox);
    } else {
        set_going(&arrival);
        *out = sandbox_ref(sandbox);
    }
    runner_give_back(sandbox);
    return r;
}

/* The steps that change only what is known of a sandbox. */
#include "lib/cleanup.h"
#include "lib/names.h"
#include "lib/text.h"
#include "services/vmm-worker/db/history.h"
#include "services/vmm-worker/lifecycle/capacity.h"
#include "services/vmm-worker/lifecycle/steps.h"
#include "services/vmm-worker/tenancy/standing.h"

#include <string.h>

static int find_template(struct worker *worker, const Bus__CreateRequest *request, char digest[TEMPLATE_DIGEST_SIZE],
                         struct error *err)
{
    int r = machines_find_template(worker->machines, request->template_name, digest, err);
    if (r < 0)
        return r;
    if (request->template_tag[0] && strcmp(request->template_tag, "latest") != 0)
        return error_refuse(err, ERROR_NOT_FOUND, "the template %s has no tag %s", request->template_name,
                            request->template_tag);
    if (strncasecmp(digest, request->template_digest, strlen(request->template_digest)) != 0)
        return error_refuse(err, ERROR_NOT_FOUND, "the template %s has the digest %s, not %s", request->template_name,
                            digest, request->template_digest);
    return 0;
}

static int check_request(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    struct sandbox *sandbox = job->sandbox;
    struct worker *worker = sandbox->worker;
    char digest[TEMPLATE_DIGEST_SIZE];
    int r = job->source ? 0 : find_template(worker, job->request, digest, err);
    if (r < 0)
        return r;

    LOCK_SCOPE(&sandbox->record_lock);
    Bus__Sandbox record = *sandbox->record;
    record.template_digest = job->source ? job->source->record->template_digest : digest;
    r = capacity_check_size(worker->capacity, record.resources, err);
    return r < 0 ? r : sandbox_commit(sandbox, &(struct db_change){ .record = &record }, err);
}
const struct step step_check_request = { "check_request", check_request };

static void overlay_size(Bus__Resources *size, const Bus__Resources *change)
{
    if (change->vcpu)
        size->vcpu = change->vcpu;
    if (change->memory_mib)
        size->memory_mib = change->memory_mib;
}

static int check_resize(const struct job *job, const Bus__Resources *from, const Bus__Resources *to, struct error *err)
{
    if (to->vcpu == from->vcpu && to->memory_mib == from->memory_mib)
        return 0;
    int r = capacity_check_size(job->sandbox->worker->capacity, to, err);
    Bus__Sandbox__State state = facts_state(&job->facts);
    if (r < 0 || state == BUS__SANDBOX__STATE__STOPPED)
        return r;
    r = error_refuse(err, ERROR_PRECONDITION, "only a stopped sandbox can be resized, and this one is %s",
                     state_name(state));
    error_add_detail(err, "state", state_name(state));
    return r;
}

static int update_record(struct job *job, bool only_checks, struct error *err)
{
    struct sandbox *sandbox = job->sandbox;
    CLEANUP(message_freep) Bus__Update *update = NULL;
    int r = db_get_request(sandbox->worker->db, job->operation_id, &bus__update__descriptor, &update, err);
    if (r < 0)
        return r;

    LOCK_SCOPE(&sandbox->record_lock);
    Bus__Sandbox record = *sandbox->record;
    Bus__Resources size = *record.resources;
    Bus__Resources requested = record.requested ? *record.requested : (Bus__Resources)BUS__RESOURCES__INIT;
    if (update->resources) {
        overlay_size(&size, update->resources);
        overlay_size(&requested, update->resources);
        r = check_resize(job, record.resources, &size, err);
        if (r < 0)
            return r;
        record.resources = &size;
        record.requested = &requested;
    }
    if (update->replaces_metadata) {
        record.metadata = update->metadata;
        record.n_metadata = update->n_metadata;
    }
    record.updated_at_ms = clock_unix_ms();
    return only_checks ? 0 : sandbox_commit(sandbox, &(struct db_change){ .record = &record }, err);
}

static int check_update(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    return update_record(job, true, err);
}
const struct step step_check_update = { "check_update", check_update };

/* A new policy is in force by now. */
static int apply_update(struct job *job, struct deadline deadline, struct error *err)
{
    int r;
    do
        r = update_record(job, false, err);
    while (step_outwait_full_disk(r, deadline));
    return r;
}
const struct step step_apply_update = { "apply_update", apply_update };

static int set_rolling(struct job *job, bool is_on, struct error *err)
{
    LOCK_SCOPE(&job->sandbox->record_lock);
    Bus__Sandbox record = *job->sandbox->record;
    record.takes_rolling_snapshots = is_on;
    record.updated_at_ms = clock_unix_ms();
    return sandbox_commit(job->sandbox, &(struct db_change){ .record = &record }, err);
}

static int enable_rolling(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    if (job->sandbox->worker->tiers.count == 0)
        return error_refuse(err, ERROR_PRECONDITION, "this host has no rolling tiers (worker.snapshot_tiers)");
    return set_rolling(job, true, err);
}
const struct step step_enable_rolling = { "enable_rolling", enable_rolling };

static int disable_rolling(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    return set_rolling(job, false, err);
}
const struct step step_disable_rolling = { "disable_rolling", disable_rolling };

/* Also fixes the size of the VM to come. A saved image has the record's size, since only a stop allows a new one. */
static int reserve(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    struct sandbox *sandbox = job->sandbox;
    struct machine_size *size = &job->facts.place.size;
    struct quota_claim claim = { sandbox->tenant.text, sandbox->id.text, sandbox->id.text };
    {
        LOCK_SCOPE(&sandbox->record_lock);
        const Bus__Resources *resources = sandbox->record->resources;
        *size = (struct machine_size){ resources->vcpu, resources->memory_mib, resources->disk_mib };
        claim.amounts = sandbox_amounts(resources, 1);
    }
    /* What has its place on the host has its place in the quota, but for a VM that was lost while no worker ran: its
     * meter has been stopped, and other hosts may have taken its share. */
    bool has_quota = sandbox->reserved.memory_mib && !sandbox->facts.owes_recovery;
    int r = has_quota ? 0 : standing_claim(sandbox->worker, &claim, err);
    /* A scheduler that is slow is no fault of the sandbox's, and a recovery must not count it as a failed boot. */
    if (r < 0 && err->kind == ERROR_TIMEOUT)
        return error_refuse(err, ERROR_UNAVAILABLE, "no scheduler answered the claim on the tenant's quota");
    return r < 0 ? r : sandbox_reserve(sandbox, (struct share){ size->vcpus, size->memory_mib }, err);
}
const struct step step_reserve = { "reserve", reserve };

static int forget_memory(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline, (void)err;
    facts_drop_memory(&job->facts);
    facts_set_failure(&job->facts, "", "");
    return 0;
}
const struct step step_forget_memory = { "forget_memory", forget_memory };

static int forget_disk(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline, (void)err;
    job->facts.place = (struct machine_place){ 0 };
    job->facts.uploaded = (struct uploaded_volumes){ 0 };
    return 0;
}
const struct step step_forget_disk = { "forget_disk", forget_disk };

static int note_loss(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline, (void)err;
    struct sandbox *sandbox = job->sandbox;
    const char *reason = "vmm_exited";
    struct error cause = { 0 };
    machine_has_ended(sandbox->machine, &reason, &cause);
    sandbox_note_loss(sandbox, reason, cause.message);
    job->facts = sandbox->facts;
    job->break_cause = job->facts.failure_message;
    return 0;
}
const struct step step_note_loss = { "note_loss", note_loss };

static int record_with(struct job *job, struct db_change change, struct error *err)
{
    struct sandbox *sandbox = job->sandbox;
    change.facts = &job->facts;
    int r = db_apply(sandbox->worker->db, sandbox->id.text, &change, err);
    if (r < 0)
        return r;
    sandbox->facts = job->facts;
    return db_sync(sandbox->worker->db, err);
}

static int record(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    return record_with(job, (struct db_change){ 0 }, err);
}
const struct step step_record = { "record", record };

/* There is no way back from here. A new VM is recorded as running, so if the rest is cut short, a mend does it. */
static int record_rollback(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    job->facts.is_paused = job->facts.is_uploaded = false;
    text_copy(job->facts.rolled_back_by.text, ID_SIZE, job->operation_id);
    text_copy(job->facts.rolled_back_to.text, ID_SIZE, job->source->record->id);
    return record_with(job, (struct db_change){ .closes_sessions = true }, err);
}
const struct step step_record_rollback = { "record_rollback", record_rollback };

#include "services/vmm-worker/move/stow.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/blob/blob.h"
#include "services/vmm-worker/db/sealed.h"
#include "services/vmm-worker/lifecycle/steps.h"
#include "services/vmm-worker/move/shipment.h"

static int commit_facts(struct sandbox *sandbox, struct db_change change, struct error *err)
{
    int r = db_apply(sandbox->worker->db, sandbox->id.text, &change, err);
    if (r < 0)
        return r;
    sandbox->facts = *change.facts;
    return db_sync(sandbox->worker->db, err);
}

int stow_put_away(struct sandbox *sandbox, const struct data_key *key, struct error *err)
{
    struct worker *worker = sandbox->worker;
    struct facts facts = sandbox->facts;
    facts.is_stowed = true;
    audit_drain(worker->audit);
    int r = db_seal_audit(worker->db, sandbox->id.text, key, err);
    if (r >= 0)
        r = commit_facts(sandbox, (struct db_change){ .facts = &facts, .seals_with = key }, err);
    if (r < 0)
        return r;
    step_remove_volumes.run(&(struct job){ sandbox }, deadline_in(0), err);
    return db_scrub(worker->db, err);
}

static int stow(struct sandbox *sandbox, struct error *err)
{
    struct worker *worker = sandbox->worker;
    /* An earlier worker may have died just before this. */
    if (sandbox->facts.is_stowed)
        return db_scrub(worker->db, err);

    CLEANUP(data_key_clear) struct data_key key = { 0 };
    int r = sandbox_fetch_key(sandbox, &key, err);
    if (r < 0 || !key.is_set)
        return r;
    shipment_settle(sandbox, &(struct error){ 0 });
    if (!sandbox->facts.is_uploaded || !shipment_is_sealed(sandbox)) {
        sandbox->facts.is_uploaded = false;
        r = shipment_now(sandbox, err);
    }
    return r < 0 ? r : stow_put_away(sandbox, &key, err);
}

/* These two steps come where the job's facts are the recorded ones, and record what they do. */
static int run_stow(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    struct sandbox *sandbox = job->sandbox;
    int r = stow(sandbox, err);
    /* A host that is shutting down may not be back. */
    struct error failure = { 0 };
    if (r >= 0 && sandbox->worker->is_evacuating && blob_store_is_shared(sandbox->worker->blobs) &&
        !sandbox->facts.is_uploaded && shipment_now(sandbox, &failure) < 0)
        log_warn("%s: cannot upload it: %s", sandbox->id.text, failure.message);
    job->facts = sandbox->facts;
    return r < 0 ? error_wrap(err, r, "the sandbox is suspended, but not yet sealed") : 0;
}
const struct step step_stow = { "stow", run_stow };

int stow_fetch_volumes(struct sandbox *sandbox, const char *bundle_name, const struct data_key *key,
                       struct facts *facts, struct error *err)
{
    struct worker *worker = sandbox->worker;
    struct deadline deadline = transfer_deadline(worker);
    const struct volume_name held[] = { facts->uploaded.disk, facts->uploaded.image, facts->place.kernel };
    CLEANUP(bundle_freep) struct bundle *bundle = NULL;
    int r = machines_check_room(worker->machines, err);
    if (r >= 0)
        r = machines_hold_volumes(worker->machines, sandbox->id.text, held, ARRAY_SIZE(held), err);
    if (r >= 0)
        r = bundle_open(worker->blobs, bundle_name, key, deadline, &bundle, err);
    /* To a client, "not found" would say that the sandbox is gone. */
    if (r == -ENOENT)
        r = error_refuse(err, ERROR_PRECONDITION, "the store does not have %s", bundle_name);
    if (r >= 0)
        r = bundle_fetch(bundle, machines_storage(worker->machines), deadline, err);
    if (r >= 0)
        r = machines_clone_disk(worker->machines, sandbox->id.text, facts->uploaded.disk, &facts->place.disk, err);
    return r;
}

static int fetch(struct sandbox *sandbox, struct error *err)
{
    char name[BLOB_NAME_SIZE];
    {
        LOCK_SCOPE(&sandbox->record_lock);
        text_copy(name, sizeof(name), sandbox->record->upload->volumes);
    }
    CLEANUP(data_key_clear) struct data_key key = { 0 };
    struct facts facts = sandbox->facts;
    facts.is_stowed = false;
    int r = sandbox_fetch_key(sandbox, &key, err);
    if (r >= 0)
        r = stow_fetch_volumes(sandbox, name, &key, &facts, err);
    return r < 0 ? r : commit_facts(sandbox, (struct db_change){ .facts = &facts, .unseals_with = &key }, err);
}

static int run_fetch(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    if (!job->facts.is_stowed)
        return 0;
    int r = fetch(job->sandbox, err);
    job->facts = job->sandbox->facts;
    return r < 0 ? error_wrap(err, r, "cannot open the sealed sandbox") : 0;
}
const struct step step_fetch = { "fetch", run_fetch };

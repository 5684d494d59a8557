#include "services/vmm-worker/lifecycle/brood.h"

#include "lib/cleanup.h"
#include "lib/policy.h"
#include "lib/workqueue.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/lifecycle/lifetime.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/lifecycle/table.h"
#include "services/vmm-worker/network/policy.h"
#include "services/vmm-worker/tenancy/standing.h"

struct child {
    struct brood *brood;
    struct job job;
};

struct brood {
    size_t count;
    size_t logged_count; /* How many have an audit log. */
    struct child children[FORK_CHILDREN_MAX];
    struct db_child changes[FORK_CHILDREN_MAX];

    /* Of the steps that the children are taking side by side. */
    const struct step *const *steps;
    struct volume_name disk; /* The first child's, which the others clone before it runs. */
    atomic_int result;
    struct error *err;
};

/* Its record says from the start what it will be. NULL without memory. */
static struct sandbox *child_new(struct sandbox *parent, struct sandbox_id id, const Bus__Fork *request)
{
    LOCK_SCOPE(&parent->record_lock);
    Bus__Sandbox record = *parent->record;
    record.id = id.text;
    record.parent_id = parent->id.text;
    record.generation = 1;
    record.state = BUS__SANDBOX__STATE__RUNNING;
    record.name = record.snapshot_id = "";
    record.n_exposures = 0;
    record.recovery = NULL;
    record.upload = NULL;
    if (parent->machine)
        record.compatibility = machine_compatibility(parent->machine);
    record.created_at_ms = record.updated_at_ms = clock_unix_ms();
    record.expires_at_ms = record.created_at_ms + record.idle->timeout_ms;
    if (request->lifetime)
        record.lifetime = request->lifetime;
    struct sandbox *child = sandbox_new(parent->worker, &record);
    if (child)
        lifetime_follow_state(child->record);
    return child;
}

/* The gateway finds it in the registry, by its slot. */
static int add_child(struct job *job, const char *id_text, struct error *err)
{
    struct worker *worker = job->sandbox->worker;
    struct sandbox_id id;
    if (sandbox_id_parse(id_text, &id) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed sandbox ID");
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = child_new(job->sandbox, id, job->request);
    if (!sandbox)
        return error_no_memory(err);
    sandbox->has_runner = true;

    LOCK_SCOPE(&worker->admission_lock);
    CLEANUP(sandbox_unrefp) struct sandbox *namesake = registry_find(worker->registry, id.text);
    if (namesake)
        return error_refuse(err, ERROR_CONFLICT, "a sandbox with this ID exists");
    if (registry_add(worker->registry, sandbox) < 0)
        return error_no_memory(err);
    struct child *child = &job->brood->children[job->brood->count++];
    *child = (struct child){ job->brood, { TAKE(sandbox), job->operation_id } };
    const struct machine_size *size = &job->facts.place.size;
    return sandbox_reserve(child->job.sandbox, (struct share){ size->vcpus, size->memory_mib }, err);
}

static int store_inheritance(const struct job *job, const Bus__StoredNetwork *network, struct error *err)
{
    const struct sandbox *parent = job->sandbox;
    struct worker *worker = parent->worker;
    CLEANUP(message_freep) Bus__StoredEnvironment *environment = NULL;
    int r = db_get_environment(worker->db, parent->id.text, &environment, err);
    struct db_change change = { .environment = environment, .network = network };
    struct lifecycle_event birth = { job->operation_id, "fork", BUS__SANDBOX__STATE__RUNNING };
    for (size_t i = 0; r >= 0 && i < job->brood->count; i++) {
        struct sandbox_id id = job->brood->children[i].job.sandbox->id;
        r = db_apply(worker->db, id.text, &change, err);
        if (r >= 0)
            r = audit_branch(worker->audit, parent->id, id, audit_record_of_lifecycle(&birth), err);
        job->brood->logged_count += r >= 0;
    }
    return r;
}

static int quota_claim_children(const struct job *job, size_t count, struct error *err)
{
    struct sandbox *parent = job->sandbox;
    struct quota_claim claim = { parent->tenant.text, parent->id.text, job->operation_id };
    {
        LOCK_SCOPE(&parent->record_lock);
        claim.amounts = sandbox_amounts(parent->record->resources, count);
    }
    return standing_claim(parent->worker, &claim, err);
}

/* All that can refuse a fork does so here, before the parent is disturbed. */
static int conceive_children(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    const Bus__Fork *request = job->request;
    size_t count = request->n_sandbox_ids;
    if (count < 1 || count > FORK_CHILDREN_MAX)
        return error_refuse(err, ERROR_INVALID, "a fork makes from 1 to %d children", FORK_CHILDREN_MAX);
    CLEANUP(message_freep) Bus__StoredNetwork *held = NULL;
    int r = db_get_network(job->sandbox->worker->db, job->sandbox->id.text, &held, err);
    if (r < 0)
        return r;
    CLEANUP(message_freep)
    Bus__StoredNetwork *network = network_succeed(held, request->network ? request->network : held->network);
    job->brood = calloc(1, sizeof(*job->brood));
    if (!network || !job->brood)
        return error_no_memory(err);

    r = request->network ? policy_check_narrows(network->network->policy, held->network->policy, err) : 0;
    if (r < 0 || (r = quota_claim_children(job, count, err)) < 0)
        return r;
    for (size_t i = 0; i < count; i++)
        if ((r = add_child(job, request->sandbox_ids[i], err)) < 0)
            return error_wrap(err, r, "child %zu of %zu", i + 1, count);
    return store_inheritance(job, network, err);
}
const struct step step_conceive_children = { "conceive_children", conceive_children };

static int prefetch_copy(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline, (void)err;
    machines_prefetch_image(job->sandbox->worker->machines, job->copy.image.name);
    return 0;
}
const struct step step_prefetch_copy = { "prefetch_copy", prefetch_copy };

static void run_child(void *argument)
{
    struct child *child = argument;
    struct brood *brood = child->brood;
    struct sandbox *sandbox = child->job.sandbox;
    struct volume_name *disk = &child->job.facts.place.disk;
    if (brood->result < 0)
        return;
    struct error err = { 0 };
    int r =
        disk->text[0] ? 0 : machines_clone_disk(sandbox->worker->machines, sandbox->id.text, brood->disk, disk, &err);
    if (r == 0)
        r = steps_run(&child->job, brood->steps, &err);
    if (r < 0 && atomic_compare_exchange_strong(&brood->result, &(int){ 0 }, r))
        *brood->err = err;
}

/* After the first failure no other child begins. */
static int run_children(struct brood *brood, const struct step *const *steps, struct error *err)
{
    brood->steps = steps;
    brood->result = 0;
    brood->err = err;
    struct workqueue *threads = workqueue_new(machines_restores_at_once(), brood->count);
    for (size_t i = 0; i < brood->count; i++)
        if (!threads || workqueue_submit(threads, run_child, &brood->children[i]) < 0)
            run_child(&brood->children[i]);
    workqueue_free(threads);
    return brood->result;
}

/* They all map one memory file. None runs until all are loaded, so a fork that fails has seldom done anything. */
static int start_children(struct job *job, struct deadline deadline, struct error *err)
{
    (void)deadline;
    struct brood *brood = job->brood;
    brood->disk = job->copy.disk;
    for (size_t i = 0; i < brood->count; i++) {
        struct job *child = &brood->children[i].job;
        child->facts = (struct facts){ .place = job->facts.place, .epoch = job->facts.epoch, .owes_environment = true };
        child->facts.place.image = job->copy.image.name;
        child->facts.place.disk = i == 0 ? brood->disk : (struct volume_name){ 0 };
        brood->changes[i] = (struct db_child){ child->sandbox->record, &child->facts };
    }
    int r = run_children(brood, lifecycle_load_child, err);
    if (r == 0)
        r = run_children(brood, lifecycle_start_child, err);
    return r < 0 ? error_wrap(err, r, "cannot start a child") : 0;
}
const struct step step_start_children = { "start_children", start_children };

void brood_describe(const struct brood *brood, struct db_change *change)
{
    change->children = brood->changes;
    change->child_count = brood->count;
}

static void brood_free(struct brood *brood)
{
    for (size_t i = 0; i < brood->count; i++) {
        CLEANUP(sandbox_unrefp) struct sandbox *sandbox = brood->children[i].job.sandbox;
        runner_give_back(sandbox);
    }
    free(brood);
}

void brood_release(struct brood *brood)
{
    if (!brood)
        return;
    for (size_t i = 0; i < brood->count; i++) {
        struct job *child = &brood->children[i].job;
        child->sandbox->facts = child->facts;
        channel_set_gate(child->sandbox->channel, true);
    }
    brood_free(brood);
}

void brood_abort(struct job *job, const struct error *failure)
{
    struct brood *brood = TAKE(job->brood);
    if (!brood)
        return;
    for (size_t i = 0; i < brood->count; i++) {
        struct job *child = &brood->children[i].job;
        struct sandbox *sandbox = child->sandbox;
        struct error err = { 0 };
        /* One that never got as far as its start has nothing to undo but its place. */
        if (brood->disk.text[0])
            steps_run(child, lifecycle_undo, &err);
        struct lifecycle_event end = { NULL, "delete", BUS__SANDBOX__STATE__DELETED, true, failure->message };
        if (i < brood->logged_count)
            audit_note(sandbox->worker->audit, sandbox->id, audit_record_of_lifecycle(&end));
        sandbox_release(sandbox);
        registry_remove(sandbox->worker->registry, sandbox);
        /* Without memory, the next start forgets it. */
        (void)buffer_append(&job->unborn, &sandbox->id, sizeof(sandbox->id));
        LOCK_SCOPE(&sandbox->lock);
        sandbox->state = BUS__SANDBOX__STATE__DELETED;
    }
    brood_free(brood);
}

/* The methods that accept operations and wait for them. */
#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "services/vmm-worker/db/history.h"
#include "services/vmm-worker/lifecycle/capacity.h"
#include "services/vmm-worker/lifecycle/operation.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/move/fence.h"
#include "services/vmm-worker/network/policy.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/publish/polls.h"
#include "services/vmm-worker/rpc/rpc.h"
#include "services/vmm-worker/snapshot/inheritance.h"
#include "services/vmm-worker/tenancy/standing.h"
#include "services/vmm-worker/timing.h"

#include <string.h>

struct ids {
    struct tenant_id tenant;
    struct sandbox_id sandbox;
    struct operation_id operation;
};

static int parse_ids(const Bus__Target *target, const char *operation_id, struct ids *out, struct error *err)
{
    if (!target || tenant_id_parse(target->tenant, &out->tenant) < 0 ||
        sandbox_id_parse(target->sandbox_id, &out->sandbox) < 0 ||
        operation_id_parse(operation_id, &out->operation) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed tenant, sandbox or operation ID");
    return 0;
}

/* Returns 1 if the operation has been accepted before, 0 if not, or a negative errno. */
static int is_known(struct worker *worker, const struct ids *ids, struct error *err)
{
    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    int r = db_get_operation(worker->db, ids->tenant.text, ids->operation.text, &operation, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    if (strcmp(operation->sandbox_id, ids->sandbox.text) != 0)
        return error_refuse(err, ERROR_CONFLICT, "the operation's ID belongs to another sandbox");
    return 1;
}

static int read_operation(struct db *db, const void *message, void *reply, struct error *err)
{
    const Bus__AwaitRequest *request = message;
    Bus__Operation **operation = reply;
    int r = db_get_operation(db, request->tenant, request->operation_id, operation, err);
    return r < 0 ? r : db_operation_has_ended(*operation);
}

static int reply_when_ended(struct worker *worker, const struct bus_caller *caller, const struct ids *ids,
                            uint32_t wait_ms, struct error *err)
{
    Bus__AwaitRequest request = BUS__AWAIT_REQUEST__INIT;
    request.tenant = ids->tenant.text;
    request.operation_id = ids->operation.text;
    return polls_add(worker->polls, caller, ids->sandbox, read_operation, &request.base, wait_ms, err);
}

static struct sandbox *sandbox_of_request(struct worker *worker, const struct ids *ids,
                                          const Bus__CreateRequest *request)
{
    Bus__Resources size = capacity_fill_size(worker->capacity, request->resources);
    Bus__IdlePolicy idle = request->idle ? *request->idle : (Bus__IdlePolicy)BUS__IDLE_POLICY__INIT;
    if (!idle.timeout_ms)
        idle.timeout_ms = worker->settings->idle_timeout_ms;

    Bus__Sandbox record = BUS__SANDBOX__INIT;
    record.format = RECORD_FORMAT;
    record.id = ids->sandbox.text;
    record.tenant = ids->tenant.text;
    record.host = worker->host_name;
    record.generation = request->target->generation;
    record.name = request->name;
    record.template_name = request->template_name;
    record.snapshot_id = request->is_from_template ? "" : request->snapshot_id;
    record.takes_rolling_snapshots = worker->settings->rolling;
    record.requested = request->resources;
    record.resources = &size;
    record.metadata = request->metadata;
    record.n_metadata = request->n_metadata;
    record.idle = &idle;
    record.lifetime = request->lifetime;
    record.ingress = request->ingress;
    record.host_labels = request->host_labels;
    record.n_host_labels = request->n_host_labels;
    uint8_t access_key[32];
    random_fill(access_key, sizeof(access_key));
    record.access_key = (ProtobufCBinaryData){ sizeof(access_key), access_key };
    record.created_at_ms = record.updated_at_ms = clock_unix_ms();
    return sandbox_new(worker, &record);
}

static int accept_create(struct sandbox *sandbox, const struct ids *ids, const Bus__CreateRequest *request,
                         struct error *err)
{
    struct worker *worker = sandbox->worker;
    LOCK_SCOPE(&sandbox->record_lock);
    /* A size that is never allowed is not for another host to try: it fails the operation. */
    const Bus__Resources *size = sandbox->record->resources;
    int r = capacity_check_offer(worker->capacity, request->placement, err);
    if (r == 0 && capacity_check_size(worker->capacity, size, err) == 0)
        r = sandbox_reserve(sandbox, (struct share){ size->vcpu, size->memory_mib }, err);
    if (r < 0) {
        capacity_note_refusal(worker->capacity, request->placement);
        return r;
    }
    CLEANUP(message_freep) Bus__StoredNetwork *network = network_succeed(NULL, request->network);
    if (!network || registry_add(worker->registry, sandbox) < 0)
        return error_no_memory(err);

    Bus__StoredEnvironment environment = BUS__STORED_ENVIRONMENT__INIT;
    environment.variables = request->env;
    environment.n_variables = request->n_env;
    Bus__CreateRequest template = BUS__CREATE_REQUEST__INIT;
    template.template_name = request->template_name;
    template.template_tag = request->template_tag;
    template.template_digest = request->template_digest;
    template.snapshot_id = request->snapshot_id;
    struct db_change change = {
        .record = sandbox->record, .environment = &environment, .network = network, .request = &template.base
    };
    r = operation_accept(sandbox, ids->operation, BUS__OPERATION__ACTION__CREATE, change, err);
    if (r < 0)
        registry_remove(worker->registry, sandbox);
    return r;
}

/* A size that is never allowed claims nothing: it fails the operation. Nor does a repeat. */
static int quota_claim_create(struct worker *worker, const struct ids *ids, const Bus__CreateRequest *request,
                              struct error *err)
{
    Bus__Resources size = capacity_fill_size(worker->capacity, request->resources);
    if (capacity_check_size(worker->capacity, &size, err) < 0 || is_known(worker, ids, err) != 0)
        return 0;
    struct quota_claim claim = { ids->tenant.text, ids->sandbox.text, ids->sandbox.text, sandbox_amounts(&size, 1) };
    return standing_claim(worker, &claim, err);
}

static int admit_sandbox(struct worker *worker, const struct ids *ids, const Bus__CreateRequest *request,
                         struct error *err)
{
    /* These may ask the blob store and the registry, so they come before the lock. A repeat succeeds without them. */
    CLEANUP(message_freep) Bus__CreateRequest *filled = NULL;
    struct error refusal = { 0 };
    int vetted = request->snapshot_id[0] ? inheritance_fill_request(worker, request, &filled, &refusal) : 0;
    if (vetted >= 0)
        vetted = quota_claim_create(worker, ids, filled ? filled : request, &refusal);

    LOCK_SCOPE(&worker->admission_lock);
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find(worker->registry, ids->sandbox.text);
    int r = is_known(worker, ids, err);
    if (r < 0)
        return r;
    /* For a repeat, the scheduler has written an owner key anew, even if the sandbox is gone. */
    if (r > 0)
        return sandbox ? 0 : db_disown(worker->db, ids->sandbox.text, err);
    if (sandbox)
        return error_refuse(err, ERROR_CONFLICT, "a sandbox with this ID exists");

    if (vetted < 0) {
        /* After these two kinds a scheduler cannot know that nothing was kept, and leaves the owner. */
        bool is_in_doubt = refusal.kind == ERROR_UNAVAILABLE || refusal.kind == ERROR_TIMEOUT;
        if (is_in_doubt && db_disown(worker->db, ids->sandbox.text, err) >= 0)
            outbox_kick(worker->outbox);
        *err = refusal;
        return vetted;
    }
    if (filled)
        request = filled;
    sandbox = sandbox_of_request(worker, ids, request);
    if (!sandbox)
        return error_no_memory(err);
    r = accept_create(sandbox, ids, request, err);
    if (r < 0)
        sandbox_release(sandbox);
    else
        runner_kick(sandbox);
    return r;
}

int rpc_create(void *worker, const struct bus_caller *caller, const void *message, struct error *err)
{
    const Bus__CreateRequest *request = message;
    struct ids ids;
    int r = parse_ids(request->target, request->operation_id, &ids, err);
    if (r < 0)
        return r;
    uint64_t started_us = clock_monotonic_us();
    r = admit_sandbox(worker, &ids, request, err);
    timing_note_ms("admit", started_us);
    /* Otherwise its job settles the claim. */
    CLEANUP(sandbox_unrefp)
    struct sandbox *sandbox = registry_find(((struct worker *)worker)->registry, ids.sandbox.text);
    if (!sandbox)
        standing_settle(worker, ids.tenant.text, ids.sandbox.text);
    return r < 0 ? r : reply_when_ended(worker, caller, &ids, request->wait_ms, err);
}

/* The part of the request that is stored with its operation, or NULL. */
static const ProtobufCMessage *details_of(const Bus__ActRequest *request)
{
    switch (request->action) {
    case BUS__OPERATION__ACTION__SNAPSHOT:
        return (const ProtobufCMessage *)request->snapshot;
    case BUS__OPERATION__ACTION__ROLLBACK:
        return (const ProtobufCMessage *)request->rollback;
    case BUS__OPERATION__ACTION__FORK:
        return (const ProtobufCMessage *)request->fork;
    default:
        return (const ProtobufCMessage *)request->update;
    }
}

static int accept_action(struct worker *worker, const struct ids *ids, const Bus__ActRequest *request,
                         struct error *err)
{
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    struct error absence = { 0 };
    int r = registry_find_target(worker->registry, request->target, &sandbox, &absence);
    if (r < 0) {
        int known = is_known(worker, ids, err);
        if (known == 0)
            *err = absence;
        return known ? known : r;
    }

    LOCK_SCOPE(&sandbox->record_lock);
    r = is_known(worker, ids, err);
    if (r != 0)
        return r;
    struct db_change change = { .request = details_of(request) };
    r = operation_accept(sandbox, ids->operation, request->action, change, err);
    if (r < 0)
        return r;
    polls_notify(worker->polls, ids->sandbox);
    runner_kick(sandbox);
    return 0;
}

int rpc_act(void *worker, const struct bus_caller *caller, const void *message, struct error *err)
{
    const Bus__ActRequest *request = message;
    if (request->action == BUS__OPERATION__ACTION__CREATE || request->action == BUS__OPERATION__ACTION__RECOVER ||
        !protobuf_c_enum_descriptor_get_value(&bus__operation__action__descriptor, (int)request->action))
        return error_refuse(err, ERROR_INVALID, "unknown action %d", (int)request->action);

    struct ids ids;
    int r = parse_ids(request->target, request->operation_id, &ids, err);
    if (r >= 0)
        r = accept_action(worker, &ids, request, err);
    return r < 0 ? r : reply_when_ended(worker, caller, &ids, request->wait_ms, err);
}

/* It may have left with its sandbox. */
static int refuse_unknown_operation(struct worker *worker, const Bus__AwaitRequest *request, struct error *err)
{
    struct operation_id id;
    CLEANUP(message_freep) Bus__Operation *copy = NULL;
    int r = operation_id_parse(request->operation_id, &id) < 0
                ? -ENOENT
                : bucket_get(worker->bus, BUCKET_OPERATIONS, id.text, &bus__operation__descriptor, &copy, NULL, err);
    if (r == 0 && strcmp(copy->tenant, request->tenant) == 0)
        r = fence_check_here(worker, copy->sandbox_id, err);
    return r < 0 && r != -ENOENT ? r : error_refuse(err, ERROR_NOT_FOUND, "no such operation");
}

int rpc_await(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__AwaitRequest *request = message;
    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    int r = read_operation(worker->db, request, &operation, err);
    if (r < 0)
        return r == -ENOENT ? refuse_unknown_operation(worker, request, err) : r;
    struct sandbox_id id;
    if (sandbox_id_parse(operation->sandbox_id, &id) < 0)
        return error_set(err, -EBADMSG, "the stored operation is damaged");
    return polls_add(worker->polls, caller, id, read_operation, &request->base, request->wait_ms, err);
}

static int read_events(struct db *db, const void *request, void *reply, struct error *err)
{
    Bus__Events **page = reply;
    int r = db_list_events(db, request, page, err);
    return r < 0 ? r : (*page)->n_events > 0 || (*page)->finished;
}

int rpc_events(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__EventsRequest *request = message;
    struct sandbox_id id;
    if (sandbox_id_parse(request->sandbox_id, &id) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed sandbox ID");
    int r = fence_check_here(worker, id.text, err);
    return r < 0 ? r : polls_add(worker->polls, caller, id, read_events, &request->base, request->wait_ms, err);
}

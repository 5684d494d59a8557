#include "services/api/core/operation.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/names.h"
#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/core/relocation.h"
#include "services/api/core/secret.h"
#include "services/api/core/template/resolve.h"
#include "services/api/core/wakeup.h"
#include "services/api/core/worker.h"

#include <string.h>

/* How long one call waits for an operation's end, and so how late a client's hang-up is noticed. */
#define WAIT_MS 10000

bool operation_has_ended(const Bus__Operation *operation)
{
    return operation->state == BUS__OPERATION__STATE__SUCCEEDED || operation->state == BUS__OPERATION__STATE__FAILED;
}

/* The host that ran it cannot say so, and the host that has recovered its sandbox never knew of it. */
static int end_if_lost(struct core *core, Bus__Operation **operation, struct error *err)
{
    Bus__Operation ended = **operation;
    CLEANUP(message_freep) Bus__Sandbox *sandbox = NULL;
    int r = bucket_get(core->bus, BUCKET_SANDBOXES, ended.sandbox_id, &bus__sandbox__descriptor, &sandbox, NULL, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    const Bus__Recovery *recovery = sandbox->recovery;
    if (!recovery || !recovery->checkpoint_at_ms || recovery->at_ms < ended.created_at_ms ||
        strcmp(sandbox->host, ended.host) == 0)
        return 0;

    struct error loss = { 0 };
    struct failure_view view;
    error_format(&loss, ERROR_UNAVAILABLE, 0, "the host %s was lost before this had ended", ended.host);
    error_add_detail(&loss, "reason", recovery->reason);
    ended.state = BUS__OPERATION__STATE__FAILED;
    ended.failure = failure_view_init(&view, &loss);
    ended.completed_at_ms = recovery->at_ms;
    Bus__Operation *copy = message_copy(&ended.base);
    if (!copy)
        return error_no_memory(err);
    message_free(*operation);
    *operation = copy;
    return 0;
}

int operation_read(struct core *core, struct tenant_id tenant, struct operation_id id, Bus__Operation **out,
                   struct error *err)
{
    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    int r = bucket_get(core->bus, BUCKET_OPERATIONS, id.text, &bus__operation__descriptor, &operation, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r < 0 || strcmp(operation->tenant, tenant.text) != 0)
        return error_refuse(err, ERROR_NOT_FOUND, "there is no operation %s", id.text);
    if (!operation_has_ended(operation) && (r = end_if_lost(core, &operation, err)) < 0)
        return r;
    *out = TAKE(operation);
    return 0;
}

/* -ENOENT if the operation is still to be started. It may have outlived its sandbox, so look here first. */
static int find_replayed(const struct operation_caller *caller, Bus__Operation **out, struct error *err)
{
    if (!caller->claim->is_replay)
        return -ENOENT;
    return operation_read(caller->core, caller->tenant, claim_operation_id(caller->claim), out, err);
}

bool operation_was_started(struct core *core, struct tenant_id tenant, const struct claim *claim)
{
    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    struct error ignored = { 0 };
    return find_replayed(&(struct operation_caller){ core, tenant, claim }, &operation, &ignored) == 0;
}

/* A call that failed with `code` may have been accepted first: its worker went away while it waited, or a duplicate
 * has deleted the sandbox. The client must hear of that operation, or it would start another. */
static int find_despite(const struct operation_caller *caller, int code, Bus__Operation **out, const struct error *err)
{
    bool is_in_doubt = err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_TIMEOUT || err->kind == ERROR_NOT_FOUND;
    if (!is_in_doubt || !bus_is_connected(caller->core->bus))
        return code;
    struct error ignored = { 0 };
    return operation_read(caller->core, caller->tenant, claim_operation_id(caller->claim), out, &ignored) < 0 ? code
                                                                                                              : 0;
}

int operation_create(const struct operation_caller *caller, const Bus__CreateRequest *request, Bus__Operation **out,
                     struct error *err)
{
    int r = find_replayed(caller, out, err);
    if (r != -ENOENT)
        return r;

    struct sandbox_ref unplaced = { .tenant = caller->tenant, .id = claim_sandbox_id(caller->claim) };
    struct operation_id operation_id = claim_operation_id(caller->claim);
    Bus__Target target = sandbox_ref_target(&unplaced);
    Bus__CreateRequest create = *request;
    struct snapshot_id snapshot;
    CLEANUP(message_freep) Bus__NetworkPolicy *vouched = NULL;
    r = template_resolve(caller, &create, &snapshot, err);
    if (r < 0 || (r = grants_vouch(caller->core, caller->tenant, unplaced.id, create.network, &vouched, err)) < 0)
        return r;
    create.network = vouched ? vouched : create.network;
    create.target = &target;
    create.operation_id = operation_id.text;
    create.wait_ms = caller->waits ? WAIT_MS : 0;
    r = bus_call(caller->core->bus, SUBJECT_SCHEDULER ".create", &create.base, &bus__operation__descriptor, out,
                 deadline_in(WAIT_MS + CORE_CALL_MS), err);
    return r < 0 ? find_despite(caller, r, out, err) : 0;
}

static bool action_needs_room(Bus__Operation__Action action)
{
    return action == BUS__OPERATION__ACTION__WAKE || action == BUS__OPERATION__ACTION__RESTORE ||
           action == BUS__OPERATION__ACTION__START;
}

int operation_act(const struct operation_caller *caller, struct sandbox_id id, const Bus__ActRequest *request,
                  Bus__Operation **out, struct error *err)
{
    int r = find_replayed(caller, out, err);
    if (r != -ENOENT)
        return r;

    struct sandbox_ref sandbox;
    r = directory_locate(caller->core, caller->tenant, id, &sandbox, err);
    if (r < 0)
        return find_despite(caller, r, out, err);

    if (action_needs_room(request->action))
        relocation_make_room(&sandbox, true, deadline_in(OPERATION_AWAIT_MS));

    struct operation_id operation_id = claim_operation_id(caller->claim);
    Bus__ActRequest act = *request;
    Bus__Update update = act.update ? *act.update : (Bus__Update)BUS__UPDATE__INIT;
    CLEANUP(message_freep) Bus__NetworkPolicy *vouched = NULL;
    if ((r = grants_vouch(caller->core, caller->tenant, id, update.network, &vouched, err)) < 0)
        return r;
    update.network = vouched;
    act.update = vouched ? &update : act.update;
    act.operation_id = operation_id.text;
    act.wait_ms = caller->waits ? WAIT_MS : 0;
    r = worker_call(&sandbox, "act", &act.base, &bus__operation__descriptor, out, deadline_in(WAIT_MS + CORE_CALL_MS),
                    err);
    return r < 0 ? find_despite(caller, r, out, err) : 0;
}

int operation_locate(struct core *core, const Bus__Operation *operation, struct sandbox_ref *out, struct error *err)
{
    *out = (struct sandbox_ref){ .core = core };
    if (tenant_id_parse(operation->tenant, &out->tenant) < 0 || sandbox_id_parse(operation->sandbox_id, &out->id) < 0 ||
        !name_is_valid(operation->host))
        return error_set(err, -EBADMSG, "the operation's record is damaged");
    return text_copy(out->host, sizeof(out->host), operation->host);
}

int operation_await(struct core *core, Bus__Operation **operation, int client_fd, struct error *err)
{
    struct deadline deadline = deadline_in(OPERATION_AWAIT_MS);
    while (!operation_has_ended(*operation) && !deadline_passed(deadline) && !wakeup_client_has_left(client_fd)) {
        Bus__AwaitRequest request = BUS__AWAIT_REQUEST__INIT;
        request.tenant = (*operation)->tenant;
        request.operation_id = (*operation)->id;
        request.wait_ms = WAIT_MS;
        Bus__Operation *later = NULL;
        struct sandbox_ref sandbox;
        int r = operation_locate(core, *operation, &sandbox, err);
        if (r < 0)
            return r;
        r = worker_call(&sandbox, "await", &request.base, &bus__operation__descriptor, &later,
                        deadline_in(WAIT_MS + CORE_CALL_MS), err);
        if (r < 0)
            return end_if_lost(core, operation, &(struct error){ 0 }) == 0 && operation_has_ended(*operation) ? 0 : r;
        message_free(*operation);
        *operation = later;
    }
    return 0;
}

int operation_finish(const struct operation_caller *caller, Bus__Operation **operation, struct error *err)
{
    int r = operation_await(caller->core, operation, caller->client_fd, err);
    if (r < 0 || (*operation)->state == BUS__OPERATION__STATE__SUCCEEDED)
        return r;
    if ((*operation)->failure)
        return failure_to_error((*operation)->failure, err);
    return error_refuse(err, ERROR_TIMEOUT, "the %s has not ended yet: follow operation %s",
                        action_name((*operation)->action), (*operation)->id);
}

int operation_perform(const struct operation_caller *caller, struct sandbox_id id, const Bus__ActRequest *request,
                      Bus__Operation **out, struct error *err)
{
    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    int r = operation_act(caller, id, request, &operation, err);
    if (r == 0)
        r = operation_finish(caller, &operation, err);
    if (r == 0 && out)
        *out = TAKE(operation);
    return r;
}

int operation_events(struct sandbox_ref *sandbox, Bus__EventsRequest *request, Bus__Events **out, struct error *err)
{
    return worker_call(sandbox, "events", &request->base, &bus__events__descriptor, out,
                       deadline_in((uint64_t)request->wait_ms + CORE_CALL_MS), err);
}

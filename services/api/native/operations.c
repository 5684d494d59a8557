/* The routes that start an operation, and the one that reads it. */
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/names.h"
#include "services/api/core/fleet.h"
#include "services/api/core/operation.h"
#include "services/api/core/snapshot.h"
#include "services/api/json/field.h"
#include "services/api/native/handlers.h"
#include "services/api/native/network/network.h"
#include "services/api/native/record_json.h"
#include "services/api/native/replay.h"
#include "services/api/spec/sandbox_spec.h"

#include <string.h>

static int caller_of(const struct request *request, struct operation_caller *out, struct error *err)
{
    *out = request_caller(request);
    out->waits = false;
    return request_query_flag(request, "wait", &out->waits, err);
}

static int reply_accepted(struct request *request, bool waits, Bus__Operation **operation, struct error *err)
{
    /* It was accepted, whatever becomes of the wait. */
    if (waits && operation_await(request->core, operation, http_client_fd(request->http), err) < 0)
        log_warn("cannot wait for %s: %s", (*operation)->id, err->message);
    json_t *ended = operation_has_ended(*operation) ? operation_to_json(*operation) : NULL;
    return request_reply(request, 202,
                         json_pack("{ss ss so*}", "operation_id", (*operation)->id, "sandbox_id",
                                   (*operation)->sandbox_id, "operation", ended),
                         err);
}

static int check_size(const struct request *request, const Bus__Resources *wanted, struct error *err)
{
    Bus__Resources largest;
    int r = fleet_largest(request->core, &largest, err);
    return r < 0 ? r : sandbox_spec_check_size(wanted, &largest, err);
}

/* A snapshot has a size of its own, which a request may only repeat. */
static int check_snapshot_size(const struct request *request, const Bus__CreateRequest *create, struct error *err)
{
    struct snapshot_id id;
    if (!create->resources || snapshot_id_parse(create->snapshot_id, &id) < 0 ||
        operation_was_started(request->core, request->tenant, &request->claim))
        return 0;
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    int r = snapshot_read(request->core, request->tenant, id, &snapshot, err);
    return r < 0 || !snapshot->resources ? r : sandbox_spec_check_same(create->resources, snapshot->resources, err);
}

int handle_sandbox_create(struct request *request, struct error *err)
{
    struct operation_caller caller;
    Bus__CreateRequest create;
    if (caller_of(request, &caller, err) < 0 || sandbox_spec_parse(request->body, &request->arena, &create, err) < 0 ||
        check_size(request, create.resources, err) < 0 || network_policy_of_create(request, &create.network, err) < 0 ||
        replay_stake(request, &create.base, err) < 0 || check_snapshot_size(request, &create, err) < 0 ||
        network_policy_bind(request, create.network, err) < 0)
        return error_kind_code(err->kind);

    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    int r = operation_create(&caller, &create, &operation, err);
    if (r < 0)
        return r;
    return reply_accepted(request, caller.waits, &operation, err);
}

static int start_action(struct request *request, Bus__ActRequest *act, Bus__Operation__Action action, struct error *err)
{
    struct operation_caller caller;
    struct sandbox_id id;
    if (caller_of(request, &caller, err) < 0 || request_sandbox_id(request, &id, err) < 0)
        return -EINVAL;

    act->action = action;
    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    int r = operation_act(&caller, id, act, &operation, err);
    if (r < 0)
        return r;
    return reply_accepted(request, caller.waits, &operation, err);
}

int handle_sandbox_update(struct request *request, struct error *err)
{
    Bus__Update update;
    if (sandbox_spec_parse_update(request->body, &request->arena, &update, err) < 0 ||
        check_size(request, update.resources, err) < 0 || network_policy_of_update(request, &update.network, err) < 0 ||
        network_policy_bind(request, update.network, err) < 0)
        return error_kind_code(err->kind);
    Bus__ActRequest act = BUS__ACT_REQUEST__INIT;
    act.update = &update;
    return start_action(request, &act, BUS__OPERATION__ACTION__UPDATE, err);
}

int handle_sandbox_rollback(struct request *request, struct error *err)
{
    Bus__Rollback rollback = BUS__ROLLBACK__INIT;
    bool restarts = false;
    if (field_require(request->body, "snapshot_name", err) < 0 ||
        field_text(request->body, "snapshot_name", SNAPSHOT_LABEL_MAX_BYTES, &rollback.snapshot, err) < 0 ||
        field_flag(request->body, "auto_restart", &restarts, err) < 0)
        return -EINVAL;
    if (!rollback.snapshot[0])
        return field_refuse(err, "snapshot_name", "is empty: give a snapshot's ID or label");
    rollback.restarts = restarts;
    Bus__ActRequest act = BUS__ACT_REQUEST__INIT;
    act.rollback = &rollback;
    return start_action(request, &act, BUS__OPERATION__ACTION__ROLLBACK, err);
}

int handle_sandbox_delete(struct request *request, struct error *err)
{
    Bus__ActRequest act = BUS__ACT_REQUEST__INIT;
    return start_action(request, &act, BUS__OPERATION__ACTION__DELETE, err);
}

int handle_sandbox_action(struct request *request, struct error *err)
{
    const char *verb = strrchr(request->match.route->path, ':') + 1;
    const ProtobufCEnumDescriptor *actions = &bus__operation__action__descriptor;
    Bus__ActRequest act = BUS__ACT_REQUEST__INIT;
    for (unsigned i = 0; i < actions->n_values; i++) {
        Bus__Operation__Action action = (Bus__Operation__Action)actions->values[i].value;
        if (strcmp(action_name(action), verb) == 0)
            return start_action(request, &act, action, err);
    }
    return error_set(err, -ENOSYS, "the route's action '%s' is no operation", verb);
}

int handle_operation_get(struct request *request, struct error *err)
{
    bool waits = false;
    int r = request_query_flag(request, "wait", &waits, err);
    if (r < 0)
        return r;
    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    r = request_operation(request, &operation, err);
    if (r == 0 && waits)
        r = operation_await(request->core, &operation, http_client_fd(request->http), err);
    if (r < 0)
        return r;
    return request_reply(request, 200, operation_to_json(operation), err);
}

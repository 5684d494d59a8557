#include "services/api/e2b/control/network.h"

#include "lib/cleanup.h"
#include "services/api/core/policy.h"
#include "services/api/core/secret.h"
#include "services/api/e2b/control/control.h"
#include "services/api/e2b/control/network_spec.h"
#include "services/api/json/field.h"

int e2b_network_of(struct e2b_request *request, json_t *network, Bus__NetworkPolicy **out, struct error *err)
{
    int r =
        e2b_network_spec_parse(network, field_get(request->body, "allow_internet_access"), &request->arena, out, err);
    if (r < 0)
        return r;
    struct grant_names *names = arena_alloc(&request->arena, (*out)->policy->n_grants, sizeof(*names));
    if (!names)
        return error_no_memory(err);
    r = grants_bind(request->core, request->tenant, (*out)->policy, names, err);
    if (r < 0 && err->kind == ERROR_NOT_FOUND)
        return field_refuse(err, "rules", "cannot be applied: %s", err->message);
    return r;
}

int e2b_network_update(struct e2b_request *request, struct error *err)
{
    static const char *const fixed[] = { "allowPublicTraffic", "maskRequestHost", "httpsPorts",
                                         "exposeLocalhostPorts" };
    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
        if (field_get(request->body, fixed[i]))
            return field_refuse(err, fixed[i], "can be set only when a sandbox is created");

    Bus__Update update = BUS__UPDATE__INIT;
    Bus__ActRequest act = BUS__ACT_REQUEST__INIT;
    act.action = BUS__OPERATION__ACTION__UPDATE;
    act.update = &update;
    const struct operation_caller caller = e2b_request_caller(request);
    struct sandbox_ref sandbox;
    int r = e2b_request_sandbox(request, &sandbox, err);
    if (r == 0)
        r = e2b_network_of(request, request->body, &update.network, err);
    if (r == 0)
        r = operation_perform(&caller, sandbox.id, &act, NULL, err);
    return r < 0 ? r : e2b_reply_status(request, 204, err);
}

int e2b_network_describe(struct sandbox_ref *sandbox, const Bus__Sandbox *record, json_t *detail, struct error *err)
{
    CLEANUP(message_freep) Bus__NetworkPolicy *policy = NULL;
    int r = policy_read(sandbox, &policy, err);
    if (r < 0)
        return r;

    /* A policy that was set in the native dialect has no source, and shows no rules here. */
    const Bus__Ingress *ingress = record->ingress;
    json_t *source = json_loads(policy->source[0] ? policy->source : "{\"network\":{}}", 0, NULL);
    json_t *inbound = json_pack("{sb ss*}", "allowPublicTraffic", ingress && ingress->is_public, "maskRequestHost",
                                ingress && ingress->host_mask[0] ? ingress->host_mask : NULL);
    r = json_object_update_new(json_object_get(source, "network"), inbound);
    return json_object_update_new(detail, source) < 0 || r < 0 ? error_no_memory(err) : 0;
}

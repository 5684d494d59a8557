#include "services/api/core/policy.h"

#include "lib/cleanup.h"
#include "lib/policy.h"
#include "proto/broker.pb-c.h"
#include "services/api/core/directory.h"
#include "services/api/core/worker.h"

static int drop_revoked(struct sandbox_ref *sandbox, Bus__NetworkPolicy *network, struct error *err)
{
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = directory_read(sandbox, &record, err);
    if (r < 0 || !record->parent_id[0])
        return r;

    Bus__RevocationsRequest request = BUS__REVOCATIONS_REQUEST__INIT;
    request.tenant = sandbox->tenant.text;
    request.sandbox_id = sandbox->id.text;
    CLEANUP(message_freep) Bus__Revocations *revoked = NULL;
    r = bus_call(sandbox->core->bus, SUBJECT_BROKER ".revocations", &request.base, &bus__revocations__descriptor,
                 &revoked, deadline_in(CORE_CALL_MS), err);
    for (size_t i = 0; r == 0 && i < revoked->n_secret_ids; i++)
        r = policy_revoke(network, revoked->secret_ids[i], err);
    return r;
}

int policy_read(struct sandbox_ref *sandbox, Bus__NetworkPolicy **out, struct error *err)
{
    CLEANUP(message_freep) Bus__NetworkPolicy *network = NULL;
    int r = worker_call(sandbox, "policy_get", NULL, &bus__network_policy__descriptor, &network,
                        deadline_in(CORE_CALL_MS), err);
    if (r == 0 && network->policy && network->policy->n_grants > 0)
        r = drop_revoked(sandbox, network, err);
    if (r == 0)
        *out = TAKE(network);
    return r;
}

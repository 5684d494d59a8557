#include "services/vmm-worker/move/grants.h"

#include "lib/cleanup.h"
#include "lib/policy.h"
#include "lib/text.h"
#include "proto/broker.pb-c.h"
#include "services/vmm-worker/network/peers.h"

#include <string.h>

#define BROKER_TIMEOUT_MS 30000

static const Bus__Grant *find_lost(const Bus__Policy *policy, const Bus__GrantsRequest *kept)
{
    for (size_t i = 0; i < policy->n_grants; i++) {
        bool is_kept = !policy->grants[i]->secret_id[0];
        for (size_t j = 0; j < kept->n_grants; j++)
            is_kept = is_kept || strcmp(kept->grants[j]->id, policy->grants[i]->id) == 0;
        if (!is_kept)
            return policy->grants[i];
    }
    return NULL;
}

int grants_catch_up(struct sandbox *sandbox, Bus__StoredNetwork *network, struct error *err)
{
    if (!network->had_grants)
        return 0;
    struct deadline deadline = deadline_in(BROKER_TIMEOUT_MS);
    Bus__RevocationsRequest request = BUS__REVOCATIONS_REQUEST__INIT;
    request.tenant = sandbox->tenant.text;
    request.sandbox_id = sandbox->id.text;
    CLEANUP(message_freep) Bus__GrantsRequest *kept = NULL;
    int r = bus_call(sandbox->worker->bus, SUBJECT_BROKER ".grants_get", &request.base,
                     &bus__grants_request__descriptor, &kept, deadline, err);
    if (r < 0)
        return error_wrap(err, r, "cannot read the sandbox's grants");
    if (kept->revision <= network->network->revision)
        return 0;

    for (const Bus__Grant *lost; r >= 0 && (lost = find_lost(network->network->policy, kept));) {
        char secret_id[ID_SIZE];
        r = text_copy(secret_id, sizeof(secret_id), lost->secret_id) < 0
                ? error_refuse(err, ERROR_PRECONDITION, "a grant of its uploaded policy is damaged")
                : policy_revoke(network->network, secret_id, err);
    }
    network->network->revision = kept->revision + 1;
    if (r >= 0)
        r = peers_set_grants(sandbox, network, deadline, err);
    return r < 0 ? r : 1;
}

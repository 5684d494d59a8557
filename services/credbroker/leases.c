/* The methods for grants and the leases that they give. A lease covers one request, so a rotation, a revocation or the
 * end of a grant holds from the next request on, and the rate is counted in one place. */
#include "services/credbroker/broker.h"

#include "lib/cleanup.h"
#include "services/credbroker/admission.h"
#include "services/credbroker/lineage.h"
#include "services/credbroker/vault.h"

#include <string.h>

int handle_grants_set(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    LOCK_SCOPE(sql_lock(broker->store));
    int r = lineage_set_grants(broker->store, message, err);
    if (r == 0)
        bus_reply(caller, NULL);
    return r;
}

int handle_revocations(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    struct revocations found;
    LOCK_SCOPE(sql_lock(broker->store));
    int r = lineage_revocations(broker->store, message, &found, err);
    if (r < 0)
        return r;

    const char *secret_ids[ARRAY_SIZE(found.secret_ids)];
    Bus__Revocations reply = BUS__REVOCATIONS__INIT;
    reply.secret_ids = secret_ids;
    for (; reply.n_secret_ids < found.count; reply.n_secret_ids++)
        secret_ids[reply.n_secret_ids] = found.secret_ids[reply.n_secret_ids];
    bus_reply(caller, &reply.base);
    return 0;
}

static int lease_admit(struct broker *broker, const Bus__LeaseRequest *request, Bus__Grant **grant,
                       Bus__SecretContent **content, uint64_t *version, struct error *err)
{
    LOCK_SCOPE(sql_lock(broker->store));
    /* A request that is refused counts against nobody's rate. */
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(broker->store, &transaction, err);
    if (r == 0)
        r = admission_grant(broker->store, request, grant, err);
    if (r == 0 && (*grant)->secret[0])
        r = vault_reveal(broker->store, &broker->master_key, request->tenant, (*grant)->secret_id, content, version,
                         err);
    return r < 0 ? r : sql_commit(&transaction, err);
}

int handle_lease(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    CLEANUP(message_freep) Bus__Grant *grant = NULL;
    CLEANUP(secret_content_freep) Bus__SecretContent *content = NULL;
    uint64_t version = 0;
    int r = lease_admit(broker, message, &grant, &content, &version, err);
    if (r < 0)
        return r;

    char token[TOKEN_SIZE];
    Bus__Lease lease = BUS__LEASE__INIT;
    if (content && content->content_case == BUS__SECRET_CONTENT__CONTENT_OAUTH2) {
        r = minter_token(&broker->minter, grant->secret_id, version, content->oauth2, token, err);
        lease.value = token;
    } else if (content) {
        lease.value = content->value;
    }
    if (r == 0)
        bus_reply(caller, &lease.base);
    explicit_bzero(token, sizeof(token));
    return r;
}

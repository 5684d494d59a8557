/* The methods for grants and the leases that they give. A lease covers one request, so a rotation, a revocation, a move
 * or the end of a grant holds from the next request on. */
#include "services/credbroker/broker.h"

#include "lib/cleanup.h"
#include "services/credbroker/admission.h"
#include "services/credbroker/oauth.h"
#include "services/credbroker/ownership.h"
#include "services/credbroker/secret_store.h"
#include "services/credbroker/vouchers.h"

#include <string.h>

/* A fork begins on its parent's host, while the parent exists. */
static int parent_check(struct store *store, const struct bus_caller *caller, const Bus__GrantsRequest *request,
                        struct error *err)
{
    if (!*caller->host || !*request->parent_id || request->is_deleted)
        return 0;
    CLEANUP(entry_clear) struct entry entry = { 0 };
    int r = store_read(store, record_key_of("holder", request->sandbox_id), &entry, err);
    if (r < 0 || entry.record->body_case == BUS__RECORD__BODY_HOLDER)
        return r;
    r = store_read(store, record_key_of("holder", request->parent_id), &entry, err);
    if (r < 0 || entry.record->body_case != BUS__RECORD__BODY_HOLDER)
        return r;
    if (entry.record->holder->is_deleted)
        return error_refuse(err, ERROR_FORBIDDEN, "its parent has been deleted");
    return ownership_check_caller(caller, request->parent_id, err);
}

int handle_grants_set(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__GrantsRequest *request = message;
    int r = ownership_check_latest(broker->store.bus, request->sandbox_id, request->generation, err);
    if (r == 0)
        r = (request->is_deleted ? ownership_check_deleter : ownership_check_caller)(caller, request->sandbox_id, err);
    if (r == 0)
        r = parent_check(&broker->store, caller, request, err);
    if (r == 0)
        r = lineage_set_grants(&broker->store, request, err);
    if (r < 0)
        return r;
    bus_reply(caller, NULL);
    if (request->is_deleted)
        upkeep_note_deletion(&broker->upkeep);
    return 0;
}

/* A line that is too long or broken gets no lease, but what there is of it can still be described. */
static int lineage_look_up(struct broker *broker, const Bus__RevocationsRequest *request, struct lineage *out,
                           struct error *err)
{
    int r = lineage_read(&broker->store, request->tenant, request->sandbox_id, out, err);
    return r < 0 && err->kind != ERROR_FORBIDDEN ? r : 0;
}

int handle_grants_get(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    const Bus__RevocationsRequest *request = message;
    CLEANUP(lineage_clear) struct lineage lineage = { 0 };
    int r = ownership_check_caller(caller, request->sandbox_id, err);
    if (r < 0 || (r = lineage_look_up(context, request, &lineage, err)) < 0)
        return r;

    Bus__GrantsRequest reply = BUS__GRANTS_REQUEST__INIT;
    reply.tenant = request->tenant;
    reply.sandbox_id = request->sandbox_id;
    if (lineage.count > 0) {
        const Bus__Holder *holder = lineage.members[0].holder;
        reply.revision = holder->revision;
        reply.grants = holder->grants;
        reply.n_grants = holder->n_grants;
        reply.is_deleted = holder->is_deleted;
    }
    bus_reply(caller, &reply.base);
    return 0;
}

int handle_revocations(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    CLEANUP(lineage_clear) struct lineage lineage = { 0 };
    int r = lineage_look_up(context, message, &lineage, err);
    if (r < 0)
        return r;

    size_t grant_count = lineage.count > 0 ? lineage.members[0].holder->n_grants : 0;
    CLEANUP(freep) const char **secret_ids = calloc(grant_count + 1, sizeof(*secret_ids));
    if (!secret_ids)
        return error_no_memory(err);
    Bus__Revocations reply = BUS__REVOCATIONS__INIT;
    reply.secret_ids = secret_ids;
    for (size_t i = 0; i < grant_count; i++) {
        const char *secret_id = lineage.members[0].holder->grants[i]->secret_id;
        bool is_listed = false;
        for (size_t j = 0; j < reply.n_secret_ids; j++)
            is_listed |= strcmp(secret_ids[j], secret_id) == 0;
        if (!is_listed && lineage_has_revoked(&lineage, secret_id))
            secret_ids[reply.n_secret_ids++] = secret_id;
    }
    bus_reply(caller, &reply.base);
    return 0;
}

int handle_lease(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__LeaseRequest *request = message;
    if (*caller->host && strcmp(caller->host, request->owner_host) != 0)
        return error_refuse(err, ERROR_FORBIDDEN, "a host may ask for leases only in its own name");
    CLEANUP(admission_clear) struct admission admission = { 0 };
    CLEANUP(entry_clear) struct entry secret = { 0 };
    CLEANUP(secret_content_freep) Bus__SecretContent *content = NULL;
    int r = admission_check(&broker->store, request, &admission, err);
    if (r == 0 && admission.grants[0]->secret[0] && *caller->host)
        r = voucher_check(&broker->store, request->tenant, &admission, err);
    if (r == 0 && admission.grants[0]->secret[0])
        r = secret_reveal(&broker->keyring, request->tenant, admission.grants[0], &secret, &content, err);
    /* Last, so that a request that is refused counts against nobody's rate. */
    if (r == 0)
        r = admission_count(&broker->store, &admission, err);
    if (r < 0)
        return r;

    char token[TOKEN_SIZE];
    Bus__Lease lease = BUS__LEASE__INIT;
    if (content && content->content_case == BUS__SECRET_CONTENT__CONTENT_OAUTH2) {
        struct outbound outbound = outbound_for(&broker->outbound, request->tenant);
        r = oauth_token(&outbound, &broker->tokens, secret.record->secret->facts, content->oauth2, token, err);
        lease.value = token;
    } else if (content) {
        lease.value = content->value;
    }
    if (r == 0)
        bus_reply(caller, &lease.base);
    explicit_bzero(token, sizeof(token));
    return r;
}

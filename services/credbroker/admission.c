#include "services/credbroker/admission.h"

#include "lib/grant.h"
#include "services/credbroker/ownership.h"
#include "services/credbroker/rates.h"

#include <string.h>

static bool has_expired(const Bus__Grant *grant)
{
    return grant->expires_at_ms != 0 && grant->expires_at_ms <= clock_unix_ms();
}

static const Bus__Grant *find_own(const struct lineage *lineage, const char *grant_id)
{
    const Bus__Holder *holder = lineage->count > 0 ? lineage->members[0].holder : NULL;
    for (size_t i = 0; holder && !holder->is_deleted && i < holder->n_grants; i++)
        if (strcmp(holder->grants[i]->id, grant_id) == 0)
            return lineage_has_revoked(lineage, holder->grants[i]->secret_id) ? NULL : holder->grants[i];
    return NULL;
}

/* The ancestor's grant that `own` was copied from, or else the first that it was narrowed from. */
static const Bus__Grant *find_origin(const Bus__Holder *ancestor, const Bus__Grant *own,
                                     const Bus__LeaseRequest *request)
{
    const Bus__Grant *found = NULL;
    for (size_t i = 0; i < ancestor->n_grants; i++) {
        const Bus__Grant *grant = ancestor->grants[i];
        bool admits = strcmp(grant->secret_id, own->secret_id) == 0 && grant_is_placed_like(grant, own) &&
                      grant_covers(grant, request) && !has_expired(grant);
        if (admits && (!found || strcmp(grant->id, own->id) == 0))
            found = grant;
    }
    return found;
}

int admission_check(struct store *store, const Bus__LeaseRequest *request, struct admission *out, struct error *err)
{
    int r = lineage_read(store, request->tenant, request->sandbox_id, &out->lineage, err);
    if (r < 0)
        return r;
    const Bus__Grant *own = out->grants[0] = find_own(&out->lineage, request->grant_id);
    if (!own)
        return error_refuse(err, ERROR_FORBIDDEN, "the grant has been revoked");
    if (!grant_covers(own, request))
        return error_refuse(err, ERROR_FORBIDDEN, "the request is outside the grant");
    if (has_expired(own))
        return error_refuse(err, ERROR_FORBIDDEN, "the grant's ttl has run out");

    for (size_t i = 1; i < out->lineage.count; i++) {
        const struct member *ancestor = &out->lineage.members[i];
        out->grants[i] = find_origin(ancestor->holder, own, request);
        if (!out->grants[i])
            return error_refuse(err, ERROR_FORBIDDEN, "no grant of its ancestor %s covers it", ancestor->sandbox_id);
    }
    return ownership_check(store->bus, request->sandbox_id, request->owner_host, request->generation, err);
}

/* Nearest first, so that a sandbox that is over its own rate never holds a use that its family could have had. */
int admission_count(struct store *store, const struct admission *admission, struct error *err)
{
    const struct member *members = admission->lineage.members;
    for (size_t i = 0; i < admission->lineage.count; i++) {
        int r = rate_take(store->bus, members[i].sandbox_id, admission->grants[i], err);
        if (r < 0) {
            while (i-- > 0)
                rate_give_back(store->bus, members[i].sandbox_id, admission->grants[i]);
            return r;
        }
    }
    return 0;
}

void admission_clear(struct admission *admission)
{
    lineage_clear(&admission->lineage);
}

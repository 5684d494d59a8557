/* Grants, and the leases that they give. A lease covers one request, so a rotation, a revocation or the end of a
 * grant holds from the next request on, and the rate is counted in one place. */
#include "services/credbroker/broker.h"

#include "lib/cleanup.h"
#include "lib/grant.h"
#include "lib/text.h"
#include "services/credbroker/vault.h"

#include <inttypes.h>
#include <string.h>

static int grants_replace(struct sql *store, const Bus__GrantsRequest *request, struct error *err)
{
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(store, &transaction, err);
    if (r == 0)
        r = sql_run(store, "DELETE FROM grants WHERE sandbox_id = ? AND tenant = ? AND revision <= ?",
                    SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_TEXT(request->tenant), SQL_INT(request->revision)),
                    err);
    for (size_t i = 0; r == 0 && i < request->n_grants; i++)
        r = sql_run(store,
                    "INSERT INTO grants SELECT ?1, ?2, ?3, ?4, ?5"
                    " WHERE NOT EXISTS (SELECT 1 FROM grants WHERE sandbox_id = ?1 AND revision > ?4)",
                    SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_TEXT(request->grants[i]->id), SQL_TEXT(request->tenant),
                             SQL_INT(request->revision), SQL_MESSAGE(request->grants[i])),
                    err);
    if (r == 0)
        r = sql_run(store, "DELETE FROM windows WHERE ends_at_ms <= ?", SQL_ARGS(SQL_INT(clock_monotonic_ms())), err);
    return r < 0 ? r : sql_commit(&transaction, err);
}

int handle_grants_set(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    LOCK_SCOPE(sql_lock(broker->store));
    int r = grants_replace(broker->store, message, err);
    if (r == 0)
        bus_reply(caller, NULL);
    return r;
}

static int grant_find(struct sql *store, const Bus__LeaseRequest *request, Bus__Grant **out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(store, "SELECT terms FROM grants WHERE sandbox_id = ? AND id = ? AND tenant = ?",
                      SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_TEXT(request->grant_id), SQL_TEXT(request->tenant)),
                      &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r <= 0)
        return r < 0 ? r : error_refuse(err, ERROR_FORBIDDEN, "the grant has been revoked");
    return sql_column_message(rows, 0, &bus__grant__descriptor, out, err);
}

/* A window opens with the first request after the last one has closed. */
static int use_count(struct sql *store, const char *sandbox_id, const Bus__Grant *grant, struct error *err)
{
    uint64_t now_ms = clock_monotonic_ms();
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r =
        sql_query(store,
                  "INSERT INTO windows VALUES (?4 || ?1, ?2 + ?3, 1) ON CONFLICT DO UPDATE SET"
                  " uses = iif(ends_at_ms <= ?2, 1, uses + 1), ends_at_ms = iif(ends_at_ms <= ?2, ?2 + ?3, ends_at_ms)"
                  " RETURNING uses, ends_at_ms - ?2",
                  SQL_ARGS(SQL_TEXT(grant->id), SQL_INT(now_ms), SQL_INT(grant->rate_period_ms), SQL_TEXT(sandbox_id)),
                  &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r < 0 || sqlite3_column_int64(rows, 0) <= grant->rate_requests)
        return r < 0 ? r : 0;

    char seconds[24];
    text_format(seconds, sizeof(seconds), "%lld", (sqlite3_column_int64(rows, 1) + 999) / 1000);
    r = error_refuse(err, ERROR_RATE, "its grant allows %" PRIu32 " requests in %g s", grant->rate_requests,
                     (double)grant->rate_period_ms / 1000);
    error_add_detail(err, "retry_after", seconds);
    return r;
}

static int lease_admit(struct broker *broker, const Bus__LeaseRequest *request, Bus__Grant **grant,
                       Bus__SecretContent **content, uint64_t *version, struct error *err)
{
    LOCK_SCOPE(sql_lock(broker->store));
    int r = grant_find(broker->store, request, grant, err);
    if (r < 0)
        return r;
    if (!grant_covers(*grant, request))
        return error_refuse(err, ERROR_FORBIDDEN, "the request is outside the grant");
    if ((*grant)->expires_at_ms != 0 && (*grant)->expires_at_ms <= clock_unix_ms())
        return error_refuse(err, ERROR_FORBIDDEN, "the grant's ttl has run out");
    r = vault_reveal(broker->store, &broker->master_key, request->tenant, (*grant)->secret_id, content, version, err);
    return r == 0 && (*grant)->rate_requests > 0 ? use_count(broker->store, request->sandbox_id, *grant, err) : r;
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
    if (content->content_case == BUS__SECRET_CONTENT__CONTENT_OAUTH2) {
        r = minter_token(&broker->minter, grant->secret_id, version, content->oauth2, token, err);
        lease.value = token;
    } else {
        lease.value = content->value;
    }
    if (r == 0)
        bus_reply(caller, &lease.base);
    explicit_bzero(token, sizeof(token));
    return r;
}

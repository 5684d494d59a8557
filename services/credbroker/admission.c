#include "services/credbroker/admission.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/grant.h"
#include "lib/message.h"
#include "lib/text.h"
#include "services/credbroker/lineage.h"

#include <inttypes.h>

static bool has_expired(const Bus__Grant *grant)
{
    return grant->expires_at_ms != 0 && grant->expires_at_ms <= clock_unix_ms();
}

/* A window opens with the first request after the last one has closed. */
static int use_count(struct sql *store, const char *sandbox_id, const Bus__Grant *grant, struct error *err)
{
    if (grant->rate_requests == 0)
        return 0;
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

static int find_own(struct sql *store, const Bus__LeaseRequest *request, Bus__Grant **out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(store,
                      "SELECT terms FROM grants JOIN holders ON holders.id = holder"
                      " WHERE holder = ?1 AND grants.id = ?2 AND tenant = ?3 AND NOT is_deleted"
                      " AND secret_id NOT IN (SELECT secret_id FROM revocations WHERE holder = ?1)",
                      SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_TEXT(request->grant_id), SQL_TEXT(request->tenant)),
                      &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r <= 0)
        return r < 0 ? r : error_refuse(err, ERROR_FORBIDDEN, "the grant has been revoked");
    return sql_column_message(rows, 0, &bus__grant__descriptor, out, err);
}

/* Counts the request against the ancestor's grant that `own` was copied or narrowed from. */
static int admit_for_ancestor(struct sql *store, const char *ancestor_id, const Bus__Grant *own,
                              const Bus__LeaseRequest *request, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(
        store,
        "SELECT terms FROM grants JOIN holders ON holders.id = holder"
        " WHERE holder = ? AND secret_id = ? AND tenant = ? ORDER BY grants.id = ? DESC, grants.rowid",
        SQL_ARGS(SQL_TEXT(ancestor_id), SQL_TEXT(own->secret_id), SQL_TEXT(request->tenant), SQL_TEXT(own->id)), &rows,
        err);
    while (r == 0 && (r = sql_next(rows, err)) > 0) {
        CLEANUP(message_freep) Bus__Grant *grant = NULL;
        r = sql_column_message(rows, 0, &bus__grant__descriptor, &grant, err);
        if (r == 0 && grant_is_placed_like(grant, own) && grant_covers(grant, request) && !has_expired(grant))
            return use_count(store, ancestor_id, grant, err);
    }
    return r < 0 ? r : error_refuse(err, ERROR_FORBIDDEN, "no grant of its ancestor %s covers it", ancestor_id);
}

int admission_grant(struct sql *store, const Bus__LeaseRequest *request, Bus__Grant **out, struct error *err)
{
    CLEANUP(message_freep) Bus__Grant *grant = NULL;
    int r = find_own(store, request, &grant, err);
    if (r < 0)
        return r;
    if (!grant_covers(grant, request))
        return error_refuse(err, ERROR_FORBIDDEN, "the request is outside the grant");
    if (has_expired(grant))
        return error_refuse(err, ERROR_FORBIDDEN, "the grant's ttl has run out");

    struct sandbox_id ancestor;
    r = lineage_parent(store, request->sandbox_id, &ancestor, err);
    while (r == 0 && ancestor.text[0]) {
        r = admit_for_ancestor(store, ancestor.text, grant, request, err);
        if (r == 0)
            r = lineage_parent(store, ancestor.text, &ancestor, err);
    }
    if (r == 0)
        r = use_count(store, request->sandbox_id, grant, err);
    if (r == 0)
        *out = TAKE(grant);
    return r;
}

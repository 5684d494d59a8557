#include "services/credbroker/lineage.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/text.h"

/* 1 if the query gives a row, 0 if not, or a negative errno. */
static int has_row(struct sql *store, const char *query, const struct sql_value *args, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(store, query, args, &rows, err);
    return r < 0 ? r : sql_next(rows, err);
}

int lineage_parent(struct sql *store, const char *sandbox_id, struct sandbox_id *out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(store, "SELECT parent_id FROM holders WHERE id = ?", SQL_ARGS(SQL_TEXT(sandbox_id)), &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r < 0)
        return r;
    text_copy(out->text, sizeof(out->text), r > 0 ? sql_column_text(rows, 0) : "");
    return 0;
}

/* A parent is always older in the table than its child, so the tree has no cycle. */
static int join(struct sql *store, const Bus__GrantsRequest *request, struct error *err)
{
    const struct sql_value *args =
        SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_TEXT(request->tenant), SQL_TEXT(request->parent_id));
    int r = has_row(store, "SELECT 1 FROM holders WHERE id = ?", SQL_ARGS(SQL_TEXT(request->sandbox_id)), err);
    if (r != 0)
        return r < 0 ? r : 0;
    r = has_row(store,
                "INSERT INTO holders SELECT ?1, ?2, ?3, 0, 0"
                " WHERE ?3 = '' OR EXISTS (SELECT 1 FROM holders WHERE id = ?3 AND tenant = ?2) RETURNING 1",
                args, err);
    if (r == 0 && request->n_grants > 0)
        return error_refuse(err, ERROR_FORBIDDEN, "%.64s has no grants to hand down", request->parent_id);
    if (r <= 0)
        return r;
    return sql_run(store, "INSERT INTO revocations SELECT ?1, secret_id FROM revocations WHERE holder = ?3", args, err);
}

/* The grants that the new revision has not replaced are those that the sandbox loses. */
static int revoke_in_descendants(struct sql *store, const Bus__GrantsRequest *request, struct error *err)
{
    return sql_run(store,
                   "WITH RECURSIVE descendants(id) AS ("
                   "  SELECT id FROM holders WHERE parent_id = ?1 UNION"
                   "  SELECT holders.id FROM holders JOIN descendants ON parent_id = descendants.id),"
                   " lost AS (SELECT secret_id FROM grants WHERE holder = ?1 GROUP BY 1 HAVING max(revision) < ?2)"
                   " INSERT OR IGNORE INTO revocations SELECT id, secret_id FROM lost CROSS JOIN descendants",
                   SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_INT(request->revision)), err);
}

static int replace_grants(struct sql *store, const Bus__GrantsRequest *request, struct error *err)
{
    int r =
        has_row(store,
                "UPDATE holders SET revision = ?3 WHERE id = ?1 AND tenant = ?2 AND revision < ?3 AND NOT is_deleted"
                " RETURNING 1",
                SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_TEXT(request->tenant), SQL_INT(request->revision)), err);
    if (r <= 0)
        return r;

    for (size_t i = 0; r >= 0 && i < request->n_grants; i++) {
        const Bus__Grant *grant = request->grants[i];
        r = sql_run(store, "REPLACE INTO grants VALUES (?, ?, ?, ?, ?)",
                    SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_TEXT(grant->id), SQL_TEXT(grant->secret_id),
                             SQL_INT(request->revision), SQL_MESSAGE(grant)),
                    err);
    }
    if (r >= 0)
        r = revoke_in_descendants(store, request, err);
    if (r < 0)
        return r;
    return sql_run(store, "DELETE FROM grants WHERE holder = ? AND revision < ?",
                   SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_INT(request->revision)), err);
}

/* A deleted sandbox limits nobody if it has no children, or the very grants of a parent that is deleted too, and so
 * can never change them. This keeps the tree shallow for whoever forks and deletes the parent, again and again. */
static int is_needless(struct sql *store, const char *sandbox_id, struct error *err)
{
    return has_row(store,
                   "SELECT 1 FROM holders AS own WHERE id = ?1 AND is_deleted AND ("
                   "  NOT EXISTS (SELECT 1 FROM holders WHERE parent_id = ?1) OR"
                   "  EXISTS (SELECT 1 FROM holders WHERE id = own.parent_id AND is_deleted) AND"
                   "  NOT EXISTS (SELECT terms FROM grants WHERE holder = own.parent_id"
                   "              EXCEPT SELECT terms FROM grants WHERE holder = ?1))",
                   SQL_ARGS(SQL_TEXT(sandbox_id)), err);
}

static int retire(struct sql *store, const Bus__GrantsRequest *request, struct error *err)
{
    int r = sql_run(store, "UPDATE holders SET is_deleted = 1 WHERE id = ? AND tenant = ?",
                    SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_TEXT(request->tenant)), err);
    struct sandbox_id holder, parent;
    text_copy(holder.text, sizeof(holder.text), request->sandbox_id);
    while (r == 0 && (r = is_needless(store, holder.text, err)) > 0) {
        r = lineage_parent(store, holder.text, &parent, err);
        if (r == 0)
            r = sql_run(store, "UPDATE holders SET parent_id = ? WHERE parent_id = ?",
                        SQL_ARGS(SQL_TEXT(parent.text), SQL_TEXT(holder.text)), err);
        if (r == 0)
            r = sql_run(store, "DELETE FROM holders WHERE id = ?", SQL_ARGS(SQL_TEXT(holder.text)), err);
        if (r == 0)
            holder = parent;
    }
    return r;
}

int lineage_set_grants(struct sql *store, const Bus__GrantsRequest *request, struct error *err)
{
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(store, &transaction, err);
    if (r == 0 && !request->is_deleted)
        r = join(store, request, err);
    if (r == 0)
        r = request->is_deleted ? retire(store, request, err) : replace_grants(store, request, err);
    if (r == 0)
        r = sql_run(store, "DELETE FROM windows WHERE ends_at_ms <= ?", SQL_ARGS(SQL_INT(clock_monotonic_ms())), err);
    return r < 0 ? r : sql_commit(&transaction, err);
}

int lineage_revocations(struct sql *store, const Bus__RevocationsRequest *request, struct revocations *out,
                        struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(
        store,
        "SELECT DISTINCT secret_id FROM revocations JOIN grants USING (holder, secret_id)"
        " JOIN holders ON holders.id = holder WHERE holder = ? AND tenant = ? LIMIT ?",
        SQL_ARGS(SQL_TEXT(request->sandbox_id), SQL_TEXT(request->tenant), SQL_INT(ARRAY_SIZE(out->secret_ids))), &rows,
        err);
    out->count = 0;
    while (r == 0 && (r = sql_next(rows, err)) > 0)
        r = text_copy(out->secret_ids[out->count++], ID_SIZE, sql_column_text(rows, 0));
    return r;
}

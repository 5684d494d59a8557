/* The step cache. A layer is noted before its snapshot is taken, so that no snapshot is ever lost track of. */
#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/log.h"
#include "lib/snapshot_deletion.h"
#include "lib/text.h"
#include "services/vmm-worker/depot/internal.h"

#define DELETE_MS 20000

static int check_request(struct depot *depot, const Bus__LayerRequest *request, struct error *err)
{
    CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
    Bus__Build *build = NULL;
    int r = store_load_build(depot, request->ref, request->build_id, &template, &build, err);
    if (r == -ENOENT || (r == 0 && build_has_ended(build)))
        return error_refuse(err, ERROR_CONFLICT, "the build has ended, or its template has been deleted");
    return r == 0 && !request->layer ? error_refuse(err, ERROR_INVALID, "the request holds no layer") : r;
}

static int add_hold(struct depot *depot, const char *build_id, const Bus__Layer *layer, struct error *err)
{
    return sql_run(depot->sql, "INSERT OR IGNORE INTO holds VALUES (?, ?)",
                   SQL_ARGS(SQL_TEXT(build_id), SQL_TEXT(layer->snapshot_id)), err);
}

int layer_store(struct depot *depot, const char *tenant, const char *build_id, const Bus__Layer *layer,
                struct error *err)
{
    int r = sql_run(depot->sql, "REPLACE INTO layers VALUES (?, ?, ?, ?)",
                    SQL_ARGS(SQL_TEXT(layer->snapshot_id), SQL_TEXT(tenant), SQL_TEXT(layer->key), SQL_MESSAGE(layer)),
                    err);
    return r < 0 ? r : add_hold(depot, build_id, layer, err);
}

static int find_layer(struct depot *depot, const Bus__LayerRequest *request, Bus__Layer **out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(
        depot->sql,
        "SELECT record FROM layers WHERE tenant = ? AND key != '' AND (key = ? OR snapshot = ?)"
        "  ORDER BY rowid DESC",
        SQL_ARGS(SQL_TEXT(request->ref->tenant), SQL_TEXT(request->layer->key), SQL_TEXT(request->layer->snapshot_id)),
        &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r == 0)
        return error_refuse(err, ERROR_NOT_FOUND, "its snapshot is no longer kept");
    return r < 0 ? r : sql_column_message(rows, 0, &bus__layer__descriptor, out, err);
}

int handle_layer_hold(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct depot *depot = context;
    const Bus__LayerRequest *request = message;
    LOCK_SCOPE(sql_lock(depot->sql));
    CLEANUP(message_freep) Bus__Layer *layer = NULL;
    int r = check_request(depot, request, err);
    if (r == 0)
        r = find_layer(depot, request, &layer, err);
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    if (r == 0)
        r = sql_begin(depot->sql, &transaction, err);
    if (r == 0)
        r = add_hold(depot, request->build_id, layer, err);
    if (r == 0)
        r = catalogue_commit(depot, request->ref->tenant, &transaction, err);
    if (r == 0)
        bus_reply(caller, &layer->base);
    return r;
}

int handle_layer_put(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct depot *depot = context;
    const Bus__LayerRequest *request = message;
    LOCK_SCOPE(sql_lock(depot->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = check_request(depot, request, err);
    if (r == 0)
        r = sql_begin(depot->sql, &transaction, err);
    if (r == 0)
        r = layer_store(depot, request->ref->tenant, request->build_id, request->layer, err);
    if (r == 0)
        r = catalogue_commit(depot, request->ref->tenant, &transaction, err);
    if (r == 0)
        bus_reply(caller, NULL);
    return r;
}

/* Returns 1 with the next layer after `id` that nothing holds. Without its key, no build can come to hold it. */
static int condemn_next(struct depot *depot, struct snapshot_id *id, struct error *err)
{
    LOCK_SCOPE(sql_lock(depot->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(depot->sql,
                      "SELECT snapshot FROM layers WHERE snapshot > ? AND snapshot NOT IN (SELECT snapshot FROM holds)"
                      "  ORDER BY snapshot",
                      SQL_ARGS(SQL_TEXT(id->text)), &rows, err);
    if (r < 0 || (r = sql_next(rows, err)) <= 0)
        return r;
    if (snapshot_id_parse(sql_column_text(rows, 0), id) < 0)
        return error_set(err, -EBADMSG, "a layer's record is damaged");
    sql_releasep(&rows);
    r = sql_run(depot->sql, "UPDATE layers SET key = '' WHERE snapshot = ?", SQL_ARGS(SQL_TEXT(id->text)), err);
    return r < 0 ? r : 1;
}

/* It lies on whichever host the build's sandbox ran. */
static int delete_layer(struct depot *depot, struct snapshot_id id, struct error *err)
{
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    int r = bucket_get(depot->bus, BUCKET_SNAPSHOTS, id.text, &bus__snapshot__descriptor, &snapshot, NULL, err);
    if (r == 0)
        r = snapshot_ask_deletion(depot->bus, snapshot, depot->host_name, deadline_in(DELETE_MS), err);
    if (r < 0 && err->kind != ERROR_NOT_FOUND)
        return r;
    LOCK_SCOPE(sql_lock(depot->sql));
    return sql_run(depot->sql, "DELETE FROM layers WHERE snapshot = ?", SQL_ARGS(SQL_TEXT(id.text)), err);
}

void layers_sweep(struct depot *depot)
{
    LOCK_SCOPE(&depot->sweep_lock);
    struct error err = { 0 };
    struct snapshot_id id = { "" };
    int r;
    while ((r = condemn_next(depot, &id, &err)) > 0)
        if (delete_layer(depot, id, &err) < 0)
            log_warn("cannot delete the layer %s: %s", id.text, err.message);
    if (r < 0)
        log_warn("cannot sweep the step cache: %s", err.message);
}

/* A tenant's rows as one message. */
#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "services/vmm-worker/db/db.h"
#include "services/vmm-worker/depot/internal.h"

static int export_templates(struct depot *depot, const char *tenant, Bus__CatalogueCopy *copy, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r =
        sql_query(depot->sql, "SELECT record FROM templates WHERE tenant = ?", SQL_ARGS(SQL_TEXT(tenant)), &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0)
        r = db_append_message(rows, 0, &bus__own_template__descriptor, &copy->templates, &copy->n_templates, err);
    return r;
}

/* A layer that nothing holds stays with this host, which is about to delete it. */
static int export_holds(struct depot *depot, const char *tenant, Bus__CatalogueCopy *copy, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r =
        sql_query(depot->sql,
                  "SELECT build, record FROM layers JOIN holds USING (snapshot) WHERE tenant = ? ORDER BY layers.rowid",
                  SQL_ARGS(SQL_TEXT(tenant)), &rows, err);
    while (r >= 0 && (r = sql_next(rows, err)) > 0) {
        Bus__CatalogueCopy__Hold *hold =
            message_append(&copy->n_holds, &copy->holds, &bus__catalogue_copy__hold__descriptor);
        if (!hold || string_set(&hold->build_id, sql_column_text(rows, 0)) < 0)
            return error_no_memory(err);
        r = sql_column_message(rows, 1, &bus__layer__descriptor, &hold->layer, err);
    }
    return r;
}

static int export_work(struct depot *depot, const Bus__Build *build, Bus__CatalogueCopy *copy, struct error *err)
{
    if (build->state != BUS__BUILD__STATE__BUILDING)
        return 0;
    Bus__CatalogueCopy__Work *work =
        message_append(&copy->n_works, &copy->works, &bus__catalogue_copy__work__descriptor);
    if (!work || string_set(&work->build_id, build->id) < 0)
        return error_no_memory(err);
    return build_read_recipe(depot, build, &work->recipe, err);
}

int copy_export(struct depot *depot, const char *tenant, Bus__CatalogueCopy **out, struct error *err)
{
    CLEANUP(message_freep) Bus__CatalogueCopy *copy = message_new(&bus__catalogue_copy__descriptor);
    if (!copy)
        return error_no_memory(err);
    copy->format = RECORD_FORMAT;
    int r = export_templates(depot, tenant, copy, err);
    for (size_t i = 0; r >= 0 && i < copy->n_templates; i++)
        for (size_t j = 0; r >= 0 && j < copy->templates[i]->n_builds; j++)
            r = export_work(depot, copy->templates[i]->builds[j], copy, err);
    if (r >= 0 && (r = export_holds(depot, tenant, copy, err)) >= 0)
        *out = TAKE(copy);
    return r;
}

static bool has_build(const Bus__CatalogueCopy *copy, const char *id)
{
    for (size_t i = 0; i < copy->n_templates; i++)
        if (template_find_build(copy->templates[i], id))
            return true;
    return false;
}

/* The layers' rows go without their snapshots: whichever host let go of one deletes that. */
static int forget_old(struct depot *depot, const char *tenant, const Bus__CatalogueCopy *next, struct error *err)
{
    CLEANUP(message_freep) Bus__CatalogueCopy *old = NULL;
    int r = copy_export(depot, tenant, &old, err);
    if (r >= 0)
        r = sql_run(depot->sql, "DELETE FROM layers WHERE tenant = ? AND snapshot IN (SELECT snapshot FROM holds)",
                    SQL_ARGS(SQL_TEXT(tenant)), err);
    for (size_t i = 0; r >= 0 && i < old->n_templates; i++) {
        for (size_t j = 0; r >= 0 && j < old->templates[i]->n_builds; j++) {
            Bus__Build *build = old->templates[i]->builds[j];
            r = store_forget_build(depot, build, has_build(next, build->id), err);
        }
    }
    return r < 0 ? r : sql_run(depot->sql, "DELETE FROM templates WHERE tenant = ?", SQL_ARGS(SQL_TEXT(tenant)), err);
}

/* A log goes on from what this host has of it. */
static int count_log(struct depot *depot, Bus__Build *build, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r =
        sql_query(depot->sql, "SELECT count(*) FROM logs WHERE build = ?", SQL_ARGS(SQL_TEXT(build->id)), &rows, err);
    if (r == 0 && (r = sql_next(rows, err)) > 0)
        build->log_count = (uint64_t)sqlite3_column_int64(rows, 0);
    return r;
}

int copy_import(struct depot *depot, const char *tenant, Bus__CatalogueCopy *copy, struct error *err)
{
    int r = forget_old(depot, tenant, copy, err);
    for (size_t i = 0; r >= 0 && i < copy->n_templates; i++) {
        for (size_t j = 0; r >= 0 && j < copy->templates[i]->n_builds; j++)
            r = count_log(depot, copy->templates[i]->builds[j], err);
        if (r >= 0)
            r = store_write(depot, copy->templates[i], err);
    }
    for (size_t i = 0; r >= 0 && i < copy->n_works; i++)
        if (copy->works[i]->recipe)
            r = sql_run(depot->sql, "REPLACE INTO recipes VALUES (?, ?)",
                        SQL_ARGS(SQL_TEXT(copy->works[i]->build_id), SQL_MESSAGE(copy->works[i]->recipe)), err);
    for (size_t i = 0; r >= 0 && i < copy->n_holds; i++)
        if (copy->holds[i]->layer)
            r = layer_store(depot, tenant, copy->holds[i]->build_id, copy->holds[i]->layer, err);
    return r < 0 ? r : 0;
}

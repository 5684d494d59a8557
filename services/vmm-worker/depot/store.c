/* The depot's database. A template is one record, with its tags and builds. */
#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/random.h"
#include "lib/text.h"
#include "services/vmm-worker/depot/internal.h"

#include <string.h>

#define TEMPLATES_MAX 1000
#define UNTAGGED_BUILDS_MAX 20
#define SECRET_BYTES 32

static const char *const migrations[] = {
    "CREATE TABLE templates (tenant TEXT, name TEXT, record BLOB NOT NULL, PRIMARY KEY (tenant, name));"
    "CREATE TABLE recipes (build TEXT PRIMARY KEY, recipe BLOB NOT NULL);"
    "CREATE TABLE logs (build TEXT, number INTEGER, entry BLOB NOT NULL, PRIMARY KEY (build, number)) WITHOUT ROWID;"
    "CREATE TABLE layers (snapshot TEXT PRIMARY KEY, tenant TEXT NOT NULL, key TEXT NOT NULL, record BLOB NOT NULL);"
    "CREATE INDEX layers_by_key ON layers (tenant, key);"
    "CREATE TABLE holds (build TEXT, snapshot TEXT, PRIMARY KEY (build, snapshot)) WITHOUT ROWID;"
    "CREATE INDEX holds_by_snapshot ON holds (snapshot)",

    /* The bundle that a tenant's rows agree with. */
    "CREATE TABLE catalogues (tenant TEXT PRIMARY KEY, bundle TEXT NOT NULL)",
};

int store_open(struct depot *depot, const char *state_dir, struct error *err)
{
    char path[PATH_MAX];
    text_format(path, sizeof(path), "%s/templates.db", state_dir);
    int r = sql_open(path, migrations, ARRAY_SIZE(migrations), &depot->sql, err);
    return r < 0 ? r : sql_run(depot->sql, "PRAGMA secure_delete = ON", NULL, err);
}

int store_load(struct depot *depot, const Bus__TemplateRef *ref, Bus__OwnTemplate **out, struct error *err)
{
    if (!ref || tenant_id_parse(ref->tenant, &(struct tenant_id){ "" }) < 0)
        return error_refuse(err, ERROR_INVALID, "the request names no template");
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = catalogue_refresh(depot, ref->tenant, true, err);
    if (r >= 0)
        r = sql_query(depot->sql, "SELECT record FROM templates WHERE tenant = ? AND name = ?",
                      SQL_ARGS(SQL_TEXT(ref->tenant), SQL_TEXT(ref->name)), &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r == 0)
        return error_refuse(err, ERROR_NOT_FOUND, "there is no template '%.255s'", ref->name);
    return r < 0 ? r : sql_column_message(rows, 0, &bus__own_template__descriptor, out, err);
}

static int check_count(struct depot *depot, const char *tenant, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(depot->sql, "SELECT count(*) FROM templates WHERE tenant = ?", SQL_ARGS(SQL_TEXT(tenant)), &rows,
                      err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r > 0 && sqlite3_column_int(rows, 0) >= TEMPLATES_MAX)
        return error_refuse(err, ERROR_QUOTA, "a tenant has at most %d templates", TEMPLATES_MAX);
    return r < 0 ? r : 0;
}

int store_load_or_make(struct depot *depot, const Bus__TemplateRef *ref, Bus__OwnTemplate **out, struct error *err)
{
    int r = store_load(depot, ref, out, err);
    if (r != -ENOENT || (r = check_count(depot, ref->tenant, err)) < 0)
        return r;

    char id[ID_SIZE];
    uint8_t secret[SECRET_BYTES];
    id_generate("tpl_", id);
    random_fill(secret, sizeof(secret));
    Bus__OwnTemplate template = BUS__OWN_TEMPLATE__INIT;
    template.format = RECORD_FORMAT;
    template.id = id;
    template.tenant = ref->tenant;
    template.name = ref->name;
    template.created_at_ms = clock_unix_ms();
    template.upload_secret = (ProtobufCBinaryData){ sizeof(secret), secret };
    *out = message_copy(&template.base);
    return *out ? 0 : error_no_memory(err);
}

int store_load_build(struct depot *depot, const Bus__TemplateRef *ref, const char *id, Bus__OwnTemplate **template,
                     Bus__Build **build, struct error *err)
{
    int r = store_load(depot, ref, template, err);
    if (r == 0 && !(*build = template_find_build(*template, id)))
        return error_refuse(err, ERROR_NOT_FOUND, "the template '%.255s' has no build %.64s", ref->name, id);
    return r;
}

static int release_build(struct depot *depot, Bus__Build *build, struct error *err)
{
    build->holds_layers = false;
    return sql_run(depot->sql, "DELETE FROM holds WHERE build = ?", SQL_ARGS(SQL_TEXT(build->id)), err);
}

int store_forget_build(struct depot *depot, Bus__Build *build, bool keeps_log, struct error *err)
{
    int r = release_build(depot, build, err);
    if (r == 0 && !keeps_log)
        r = sql_run(depot->sql, "DELETE FROM logs WHERE build = ?", SQL_ARGS(SQL_TEXT(build->id)), err);
    return r < 0 ? r : sql_run(depot->sql, "DELETE FROM recipes WHERE build = ?", SQL_ARGS(SQL_TEXT(build->id)), err);
}

static bool is_tagged(const Bus__OwnTemplate *template, const Bus__Build *build)
{
    for (size_t i = 0; i < template->n_tags; i++)
        if (strcmp(template->tags[i]->build_id, build->id) == 0)
            return true;
    return false;
}

/* The last build to have ended keeps its layers for a time even if it failed: they are the next attempt's cache. */
static int retire_builds(struct depot *depot, Bus__OwnTemplate *template, struct error *err)
{
    bool has_last = false;
    size_t untagged = 0;
    int r = 0;
    for (size_t i = template->n_builds; r == 0 && i-- > 0;) {
        Bus__Build *build = template->builds[i];
        bool is_last = build_has_ended(build) && !has_last && !build_has_expired(build);
        has_last |= is_last;
        if (is_last || is_tagged(template, build) || build->lease_ends_at_ms > clock_unix_ms())
            continue;
        if (++untagged > UNTAGGED_BUILDS_MAX) {
            r = store_forget_build(depot, build, false, err);
            message_remove(&template->n_builds, &template->builds, i);
        } else if (build_has_ended(build) && build->holds_layers) {
            r = release_build(depot, build, err);
        }
    }
    return r;
}

int store_write(struct depot *depot, const Bus__OwnTemplate *template, struct error *err)
{
    pthread_cond_broadcast(&depot->changed);
    return sql_run(depot->sql, "REPLACE INTO templates VALUES (?, ?, ?)",
                   SQL_ARGS(SQL_TEXT(template->tenant), SQL_TEXT(template->name), SQL_MESSAGE(template)), err);
}

int store_save(struct depot *depot, Bus__OwnTemplate *template, struct sql **transaction, struct error *err)
{
    template->updated_at_ms = clock_unix_ms();
    int r = *transaction ? 0 : sql_begin(depot->sql, transaction, err);
    if (r == 0)
        r = retire_builds(depot, template, err);
    if (r == 0)
        r = store_write(depot, template, err);
    return r < 0 ? r : catalogue_commit(depot, template->tenant, transaction, err);
}

int store_save_progress(struct depot *depot, Bus__OwnTemplate *template, struct sql **transaction, struct error *err)
{
    template->updated_at_ms = clock_unix_ms();
    int r = store_write(depot, template, err);
    return r < 0 ? r : sql_commit(transaction, err);
}

int store_remove(struct depot *depot, const Bus__OwnTemplate *template, struct error *err)
{
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(depot->sql, &transaction, err);
    for (size_t i = 0; r == 0 && i < template->n_builds; i++)
        r = store_forget_build(depot, template->builds[i], false, err);
    if (r == 0)
        r = sql_run(depot->sql, "DELETE FROM templates WHERE tenant = ? AND name = ?",
                    SQL_ARGS(SQL_TEXT(template->tenant), SQL_TEXT(template->name)), err);
    pthread_cond_broadcast(&depot->changed);
    return r < 0 ? r : catalogue_commit(depot, template->tenant, &transaction, err);
}

/* The records of builds. One runner at a time holds a build, by a lease that its reports renew. */
#include "lib/cleanup.h"
#include "services/vmm-worker/depot/internal.h"

#include <string.h>
#include <sys/param.h>

#define WAITING_READERS_MAX 192
#define WAIT_MAX_MS 30000
#define LOG_PAGE_MAX 500
/* Uploads come before their build is opened. */
#define UPLOAD_GRACE_MS ((uint64_t)60 * 60 * 1000)

static bool is_under_way_already(const Bus__OwnTemplate *template, const Bus__Build *wanted)
{
    for (size_t i = 0; *wanted->builtin_digest && wanted->n_tags == 1 && i < template->n_builds; i++) {
        const Bus__Build *build = template->builds[i];
        if (!build_has_ended(build) && strcmp(build->builtin_digest, wanted->builtin_digest) == 0 &&
            strings_have(build->n_tags, build->tags, wanted->tags[0]))
            return true;
    }
    return template_find_build(template, wanted->id);
}

static int add_build(struct depot *depot, Bus__OwnTemplate *template, const Bus__Build *wanted, struct error *err)
{
    Bus__Build *build = message_copy(&wanted->base);
    if (!build || !message_append(&template->n_builds, &template->builds, &bus__build__descriptor)) {
        message_free(build);
        return error_no_memory(err);
    }
    message_free(template->builds[template->n_builds - 1]);
    template->builds[template->n_builds - 1] = build;
    template->build_count++;
    build->created_at_ms = build->updated_at_ms = clock_unix_ms();
    build->holds_layers = true;
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    return store_save(depot, template, &transaction, err);
}

int handle_build_open(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct depot *depot = context;
    const Bus__BuildOpen *request = message;
    if (!request->build)
        return error_refuse(err, ERROR_INVALID, "the request holds no build");
    LOCK_SCOPE(sql_lock(depot->sql));
    CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
    int r = store_load_or_make(depot, request->ref, &template, err);
    if (r == 0 && !is_under_way_already(template, request->build))
        r = add_build(depot, template, request->build, err);
    if (r == 0)
        bus_reply(caller, &template->base);
    return r;
}

static bool is_abandoned(const Bus__Build *build)
{
    return build->state == BUS__BUILD__STATE__BUILDING && build->lease_ends_at_ms <= clock_unix_ms();
}

int build_read_recipe(struct depot *depot, const Bus__Build *build, Bus__Recipe **out, struct error *err)
{
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r =
        sql_query(depot->sql, "SELECT recipe FROM recipes WHERE build = ?", SQL_ARGS(SQL_TEXT(build->id)), &rows, err);
    if (r == 0)
        r = sql_next(rows, err);
    if (r == 0)
        return error_refuse(err, ERROR_CONFLICT, "the build %s has ended", build->id);
    return r < 0 ? r : sql_column_message(rows, 0, &bus__recipe__descriptor, out, err);
}

static int grant_lease(struct depot *depot, Bus__OwnTemplate *template, Bus__Build *build,
                       const Bus__BuildClaimRequest *request, struct error *err)
{
    if (request->recipe ? build->state != BUS__BUILD__STATE__WAITING : !is_abandoned(build))
        return error_refuse(err, ERROR_CONFLICT, "the build %s has been started already", build->id);
    build->state = BUS__BUILD__STATE__BUILDING;
    build->runner = request->runner;
    build->report_number = 0;
    build->attempts++;
    build->lease_ends_at_ms = clock_unix_ms() + BUILD_LEASE_MS;

    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = sql_begin(depot->sql, &transaction, err);
    if (r == 0 && request->recipe)
        r = sql_run(depot->sql, "INSERT INTO recipes VALUES (?, ?)",
                    SQL_ARGS(SQL_TEXT(build->id), SQL_MESSAGE(request->recipe)), err);
    return r < 0 ? r : store_save(depot, template, &transaction, err);
}

int handle_build_claim(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct depot *depot = context;
    const Bus__BuildClaimRequest *request = message;
    LOCK_SCOPE(sql_lock(depot->sql));
    CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
    CLEANUP(message_freep) Bus__Recipe *recipe = NULL;
    Bus__BuildClaim claim = BUS__BUILD_CLAIM__INIT;
    int r = store_load_build(depot, request->ref, request->build_id, &template, &claim.build, err);
    if (r == 0 && claim.build->runner != request->runner)
        r = grant_lease(depot, template, claim.build, request, err);
    if (r == 0)
        r = build_read_recipe(depot, claim.build, &recipe, err);
    claim.recipe = recipe;
    if (r == 0)
        bus_reply(caller, &claim.base);
    return r;
}

static int end_build(struct depot *depot, Bus__OwnTemplate *template, Bus__Build *build,
                     const Bus__Build__Outcome *outcome, struct error *err)
{
    if (!(build->outcome = message_copy(&outcome->base)))
        return error_no_memory(err);
    int r = *outcome->failure ? 0 : tags_assign(template, build->n_tags, build->tags, build->id, err);
    if (r < 0 && (err->kind != ERROR_QUOTA || string_set(&build->outcome->failure, err->message) < 0))
        return r;
    build->state = *build->outcome->failure ? BUS__BUILD__STATE__FAILED : BUS__BUILD__STATE__READY;
    build->lease_ends_at_ms = 0;
    return sql_run(depot->sql, "DELETE FROM recipes WHERE build = ?", SQL_ARGS(SQL_TEXT(build->id)), err);
}

static int record_report(struct depot *depot, const Bus__BuildReport *report, struct error *err)
{
    LOCK_SCOPE(sql_lock(depot->sql));
    CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
    Bus__Build *build = NULL;
    int r = store_load_build(depot, report->ref, report->build_id, &template, &build, err);
    if (r < 0)
        return r;
    if (build->runner != report->runner)
        return error_refuse(err, ERROR_CONFLICT, "another server has taken the build over");
    if (report->number <= build->report_number || build_has_ended(build))
        return 0;

    build->report_number = report->number;
    build->updated_at_ms = clock_unix_ms();
    build->lease_ends_at_ms = build->updated_at_ms + BUILD_LEASE_MS;
    if (string_set(&build->sandbox_id, report->sandbox_id) < 0)
        return error_no_memory(err);
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    r = sql_begin(depot->sql, &transaction, err);
    for (size_t i = 0; r == 0 && i < report->n_log; i++)
        r = sql_run(depot->sql, "INSERT INTO logs VALUES (?, ?, ?)",
                    SQL_ARGS(SQL_TEXT(build->id), SQL_INT(build->log_count++), SQL_MESSAGE(report->log[i])), err);
    if (r < 0 || !report->outcome)
        return r < 0 ? r : store_save_progress(depot, template, &transaction, err);
    uploads_prune(depot, template, build->created_at_ms - UPLOAD_GRACE_MS);
    r = end_build(depot, template, build, report->outcome, err);
    return r < 0 ? r : store_save(depot, template, &transaction, err);
}

int handle_build_report(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    const Bus__BuildReport *report = message;
    int r = record_report(context, report, err);
    if (r < 0)
        return r;
    bus_reply(caller, NULL);
    if (report->outcome)
        layers_sweep(context);
    return 0;
}

static int reply_view(struct depot *depot, const struct bus_caller *caller, const Bus__BuildRead *request,
                      const Bus__Build *build, struct error *err)
{
    CLEANUP(message_freep) Bus__BuildView *view = message_new(&bus__build_view__descriptor);
    if (!view || !(view->build = message_copy(&build->base)) ||
        !(view->log = calloc(LOG_PAGE_MAX, sizeof(Bus__LogEntry *))))
        return error_no_memory(err);
    view->is_abandoned = is_abandoned(build);

    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = sql_query(depot->sql, "SELECT entry FROM logs WHERE build = ? AND number >= ? ORDER BY number LIMIT ?",
                      SQL_ARGS(SQL_TEXT(build->id), SQL_INT(MIN(request->log_offset, build->log_count)),
                               SQL_INT(MIN(request->log_limit, LOG_PAGE_MAX))),
                      &rows, err);
    while (r == 0 && (r = sql_next(rows, err)) > 0)
        r = sql_column_message(rows, 0, &bus__log_entry__descriptor, &view->log[view->n_log++], err);
    if (r == 0)
        bus_reply(caller, &view->base);
    return r;
}

int handle_build_read(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct depot *depot = context;
    const Bus__BuildRead *request = message;
    struct deadline deadline = deadline_in(MIN(request->wait_ms, WAIT_MAX_MS));
    LOCK_SCOPE(sql_lock(depot->sql));
    for (;;) {
        CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
        Bus__Build *build = NULL;
        int r = store_load_build(depot, request->ref, request->build_id, &template, &build, err);
        if (r < 0)
            return r;
        if (build->log_count > request->log_offset || build_has_ended(build) || is_abandoned(build) ||
            deadline_passed(deadline))
            return reply_view(depot, caller, request, build, err);
        if (depot->waiting_readers == WAITING_READERS_MAX)
            return error_refuse(err, ERROR_RATE, "%d clients wait for builds already", WAITING_READERS_MAX);
        depot->waiting_readers++;
        (void)deadline_cond_wait(deadline, &depot->changed, sql_lock(depot->sql));
        depot->waiting_readers--;
    }
}

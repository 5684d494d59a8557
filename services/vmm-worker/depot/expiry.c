/* Removes what nobody has come back for, and what a worker that was killed had yet to remove. */
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/thread.h"
#include "services/vmm-worker/depot/internal.h"

/* By then the worker has found its snapshots. */
#define FIRST_ROUND_MS 60000
#define ROUND_MS ((uint64_t)60 * 60 * 1000)

static bool is_old(uint64_t time_ms)
{
    return time_ms + LEFTOVER_LIFE_MS < clock_unix_ms();
}

bool build_has_expired(const Bus__Build *build)
{
    return build->state == BUS__BUILD__STATE__FAILED && is_old(build->updated_at_ms);
}

static int expire(struct depot *depot, Bus__OwnTemplate *template, struct error *err)
{
    if (template->n_tags == 0 && is_old(template->updated_at_ms)) {
        uploads_prune(depot, template, UINT64_MAX);
        return store_remove(depot, template, err);
    }
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    for (size_t i = 0; i < template->n_builds; i++)
        if (template->builds[i]->holds_layers && build_has_expired(template->builds[i]))
            return store_save(depot, template, &transaction, err);
    return 0;
}

/* Returns 1 after the template that follows that row, or 0 at the end. */
static int expire_next(struct depot *depot, int64_t *row, struct error *err)
{
    LOCK_SCOPE(sql_lock(depot->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
    int r = sql_query(depot->sql, "SELECT rowid, record FROM templates WHERE rowid > ? ORDER BY rowid",
                      SQL_ARGS(SQL_INT(*row)), &rows, err);
    if (r < 0 || (r = sql_next(rows, err)) <= 0)
        return r;
    *row = sqlite3_column_int64(rows, 0);
    r = sql_column_message(rows, 1, &bus__own_template__descriptor, &template, err);
    sql_releasep(&rows);
    /* Only the keeper decides, and on what is current. */
    if (r == 0 && (r = catalogue_refresh(depot, template->tenant, false, err)) > 0) {
        Bus__TemplateRef ref = BUS__TEMPLATE_REF__INIT;
        ref.tenant = template->tenant;
        ref.name = template->name;
        CLEANUP(message_freep) Bus__OwnTemplate *current = NULL;
        r = store_load(depot, &ref, &current, err);
        r = r == 0 ? expire(depot, current, err) : r == -ENOENT ? 0 : r;
    }
    return r < 0 ? r : 1;
}

static void *run(void *depot)
{
    for (uint64_t pause_ms = FIRST_ROUND_MS;; pause_ms = ROUND_MS) {
        deadline_sleep(deadline_in(pause_ms));
        struct error err = { 0 };
        int64_t row = 0;
        int r;
        do
            r = expire_next(depot, &row, &err);
        while (r > 0);
        if (r < 0)
            log_warn("cannot look for templates that have expired: %s", err.message);
        uploads_prune(depot, NULL, clock_unix_ms() - LEFTOVER_LIFE_MS);
        layers_sweep(depot);
    }
    return NULL;
}

int expiry_start(struct depot *depot, struct error *err)
{
    return thread_start("depot-expiry", run, depot, err);
}

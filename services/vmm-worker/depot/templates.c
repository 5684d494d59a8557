/* The methods on a template as a whole, and its tags. */
#include "lib/cleanup.h"
#include "services/vmm-worker/depot/internal.h"

#include <string.h>

/* So few that the largest records fit in one reply. */
#define LIST_PAGE 8

int handle_get(void *context, const struct bus_caller *caller, const void *request, struct error *err)
{
    struct depot *depot = context;
    LOCK_SCOPE(sql_lock(depot->sql));
    CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
    int r = store_load(depot, request, &template, err);
    if (r == 0)
        bus_reply(caller, &template->base);
    return r;
}

int handle_list(void *context, const struct bus_caller *caller, const void *request, struct error *err)
{
    struct depot *depot = context;
    const Bus__TemplateRef *after = request;
    CLEANUP(message_freep) Bus__OwnTemplates *page = message_new(&bus__own_templates__descriptor);
    if (!page || !(page->templates = calloc(LIST_PAGE, sizeof(Bus__OwnTemplate *))))
        return error_no_memory(err);

    LOCK_SCOPE(sql_lock(depot->sql));
    CLEANUP(sql_releasep) sqlite3_stmt *rows = NULL;
    int r = catalogue_refresh(depot, after->tenant, true, err);
    if (r >= 0)
        r = sql_query(depot->sql, "SELECT record FROM templates WHERE tenant = ? AND name > ? ORDER BY name LIMIT ?",
                      SQL_ARGS(SQL_TEXT(after->tenant), SQL_TEXT(after->name), SQL_INT(LIST_PAGE)), &rows, err);
    while (r == 0 && (r = sql_next(rows, err)) > 0)
        r = sql_column_message(rows, 0, &bus__own_template__descriptor, &page->templates[page->n_templates++], err);
    if (r == 0)
        bus_reply(caller, &page->base);
    return r;
}

static int remove_record(struct depot *depot, const Bus__TemplateRef *ref, Bus__OwnTemplate **out, struct error *err)
{
    LOCK_SCOPE(sql_lock(depot->sql));
    int r = store_load(depot, ref, out, err);
    return r < 0 ? r : store_remove(depot, *out, err);
}

int handle_delete(void *context, const struct bus_caller *caller, const void *request, struct error *err)
{
    CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
    int r = remove_record(context, request, &template, err);
    if (r == 0)
        uploads_prune(context, template, UINT64_MAX);
    /* Also for a repeat, whose first attempt may have come no further. */
    layers_sweep(context);
    if (r == 0)
        bus_reply(caller, NULL);
    return r;
}

int tags_assign(Bus__OwnTemplate *template, size_t count, const char *const *tags, const char *build_id,
                struct error *err)
{
    size_t total = template->n_tags;
    for (size_t i = 0; i < count; i++)
        total += !template_find_tag(template, tags[i]) && !strings_have(i, tags, tags[i]);
    if (total > TEMPLATE_TAGS_MAX)
        return error_refuse(err, ERROR_QUOTA, "a template has at most %d tags", TEMPLATE_TAGS_MAX);

    for (size_t i = 0; i < count; i++) {
        Bus__Tag *tag = template_find_tag(template, tags[i]);
        if (!tag)
            tag = message_append(&template->n_tags, &template->tags, &bus__tag__descriptor);
        if (!tag || string_set(&tag->name, tags[i]) < 0 || string_set(&tag->build_id, build_id) < 0)
            return error_no_memory(err);
        tag->created_at_ms = clock_unix_ms();
    }
    return 0;
}

static int change_tags(Bus__OwnTemplate *template, const Bus__TagRequest *request, struct error *err)
{
    if (!*request->build_id) {
        for (size_t i = template->n_tags; i-- > 0;)
            if (strings_have(request->n_tags, request->tags, template->tags[i]->name))
                message_remove(&template->n_tags, &template->tags, i);
        return 0;
    }
    const Bus__Build *build = template_find_build(template, request->build_id);
    if (!build || build->state != BUS__BUILD__STATE__READY || !build->holds_layers)
        return error_refuse(err, ERROR_PRECONDITION, "the build %.64s is not ready, or is no longer kept",
                            request->build_id);
    return tags_assign(template, request->n_tags, request->tags, build->id, err);
}

static int retag(struct depot *depot, const Bus__TagRequest *request, Bus__OwnTemplate **out, struct error *err)
{
    LOCK_SCOPE(sql_lock(depot->sql));
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = store_load(depot, request->ref, out, err);
    if (r == 0)
        r = change_tags(*out, request, err);
    return r < 0 ? r : store_save(depot, *out, &transaction, err);
}

int handle_tag(void *context, const struct bus_caller *caller, const void *request, struct error *err)
{
    CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
    int r = retag(context, request, &template, err);
    if (r < 0)
        return r;
    layers_sweep(context);
    bus_reply(caller, &template->base);
    return 0;
}

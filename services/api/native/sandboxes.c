/* The routes that answer with sandboxes' records. None wakes a sandbox. */
#include "lib/cleanup.h"
#include "lib/names.h"
#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/core/worker.h"
#include "services/api/json/field.h"
#include "services/api/native/handlers.h"
#include "services/api/native/page.h"
#include "services/api/native/record_json.h"
#include "services/api/spec/sandbox_spec.h"

#include <string.h>

#define METADATA_FILTERS_MAX 16

int handle_sandbox_get(struct request *request, struct error *err)
{
    struct sandbox_ref ref = { .core = request->core, .tenant = request->tenant };
    int r = request_sandbox_id(request, &ref.id, err);
    if (r < 0)
        return r;
    CLEANUP(message_freep) Bus__Sandbox *sandbox = NULL;
    r = directory_read(&ref, &sandbox, err);
    if (r < 0)
        return r;
    return request_reply(request, 200, sandbox_to_json(sandbox), err);
}

struct metadata_filters {
    Bus__Pair pairs[METADATA_FILTERS_MAX];
    size_t count;
};

static int add_metadata_filter(void *context, const char *name, const char *value)
{
    struct metadata_filters *filters = context;
    const char *key = text_after(name, "metadata.");
    if (!key)
        return 0;
    if (filters->count == METADATA_FILTERS_MAX)
        return -E2BIG;
    filters->pairs[filters->count++] = (Bus__Pair){ .key = key, .value = value };
    return 0;
}

static bool is_state_name(const char *text)
{
    for (Bus__Sandbox__State state = 0; state <= BUS__SANDBOX__STATE__DELETED; state++)
        if (strcmp(text, state_name(state)) == 0)
            return true;
    return strcmp(text, "migrating") == 0;
}

struct sandbox_page {
    uint32_t limit;
    json_t *data;
    struct page_position last;
    bool has_more;
};

static int add_sandbox(void *context, const void *record)
{
    struct sandbox_page *page = context;
    const Bus__Sandbox *sandbox = record;
    page->has_more = json_array_size(page->data) == page->limit;
    if (page->has_more)
        return 0;
    page->last.number = sandbox->created_at_ms;
    (void)text_copy(page->last.id, sizeof(page->last.id), sandbox->id);
    return json_array_append_new(page->data, sandbox_to_json(sandbox)) < 0 ? -ENOMEM : 1;
}

int handle_sandbox_list(struct request *request, struct error *err)
{
    struct page page;
    int r = page_parse(request, "sandboxes", &page, err);
    if (r < 0)
        return r;
    struct metadata_filters filters = { 0 };
    if (http_each_query(request->http, add_metadata_filter, &filters) < 0)
        return field_refuse(err, "metadata", "may be filtered by at most %d keys", METADATA_FILTERS_MAX);
    const char *template_name = http_query(request->http, "template");
    const struct directory_query query = {
        .tenant = request->tenant,
        .before_created_at_ms = page.after.number,
        .before_id = page.after.id,
        .state = http_query(request->http, "state"),
        .template_name = template_name ? template_real_name(template_name) : NULL,
        .name = http_query(request->http, "name"),
        .search = http_query(request->http, "search"),
        .origins = http_query(request->http, "origin"),
        .metadata = filters.pairs,
        .metadata_count = filters.count,
    };
    if (query.state && !is_state_name(query.state))
        return field_refuse(err, "state", "must be a sandbox's state, such as running or suspended");

    CLEANUP(json_decrefp) json_t *data = json_array();
    struct sandbox_page found = { .limit = page.limit, .data = data };
    r = directory_list(request->core, &query, add_sandbox, &found, err);
    if (r < 0)
        return r;
    return page_reply(request, &page, TAKE(data), found.has_more ? &found.last : NULL, err);
}

int handle_sandbox_set_timeout(struct request *request, struct error *err)
{
    Bus__ConfigureRequest configure = BUS__CONFIGURE_REQUEST__INIT;
    if (field_require(request->body, "timeout", err) < 0 ||
        sandbox_spec_idle_timeout(request->body, "timeout", &configure.idle_timeout_ms, err) < 0)
        return -EINVAL;
    struct sandbox_ref ref;
    int r = request_sandbox(request, &ref, err);
    if (r < 0)
        return r;

    CLEANUP(message_freep) Bus__Sandbox *sandbox = NULL;
    r = worker_call(&ref, "configure", &configure.base, &bus__sandbox__descriptor, &sandbox, deadline_in(CORE_CALL_MS),
                    err);
    if (r < 0)
        return r;
    if (sandbox->lifetime)
        return error_refuse(err, ERROR_CONFLICT, "the sandbox has a fixed lifetime: set its timeout in E2B's dialect");
    return request_reply(request, 200, idle_deadline_to_json(sandbox), err);
}

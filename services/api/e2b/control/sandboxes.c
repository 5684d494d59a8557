/* The routes that describe sandboxes. Neither wakes one. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/e2b/control/control.h"
#include "services/api/e2b/control/network.h"
#include "services/api/e2b/control/page.h"
#include "services/api/e2b/control/sandbox_json.h"
#include "services/api/e2b/control/snapshots.h"
#include "services/api/e2b/query.h"
#include "services/api/http/list.h"
#include "services/api/http/time_text.h"
#include "services/api/json/field.h"
#include "services/api/spec/sandbox_spec.h"

#include <string.h>

int e2b_sandbox_get(struct e2b_request *request, struct error *err)
{
    struct sandbox_ref sandbox;
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = e2b_request_record(request, &sandbox, &record, err);
    if (r < 0)
        return r;
    CLEANUP(json_decrefp) json_t *detail = e2b_detail_to_json(request, record);
    r = e2b_network_describe(&sandbox, record, detail, err);
    return r < 0 ? r : e2b_reply(request, 200, TAKE(detail), err);
}

/* The filters that the directory does not have, and what has passed them. */
struct listing {
    unsigned states; /* A bit for each enum e2b_state. */
    int64_t started_after_ms;
    struct e2b_name template; /* Empty for all. */
    struct e2b_page page;
};

static void listing_clear(struct listing *listing)
{
    e2b_page_clear(&listing->page);
}

static int add_sandbox(void *context, const void *record)
{
    struct listing *listing = context;
    const Bus__Sandbox *sandbox = record;
    const char *template = template_real_name(listing->template.text);
    if (!(listing->states & 1U << e2b_state_of(sandbox)) ||
        (int64_t)sandbox->created_at_ms < listing->started_after_ms ||
        (*template && strcmp(template, e2b_template_id_of(sandbox).text) != 0))
        return 1;
    return e2b_page_add(&listing->page, e2b_listed_to_json(sandbox), sandbox->created_at_ms, sandbox->id);
}

/* They come by commas, or as several parameters. */
static int add_states(void *context, const char *name, const char *value)
{
    unsigned *states = context;
    struct reader list = header_list_of(strcmp(name, "state") == 0 ? value : NULL);
    for (struct span item; header_list_next(&list, &item);) {
        char text[16];
        unsigned state = 0;
        struct error ignored = { 0 };
        (void)text_format(text, sizeof(text), "%.*s", (int)item.size, (const char *)item.data);
        if (field_choose(text, name, e2b_state_names, &state, &ignored) < 0)
            return -EINVAL;
        *states |= 1U << state;
    }
    return 0;
}

static int parse_listing(const struct e2b_request *request, struct listing *out, struct error *err)
{
    if (http_each_query(request->http, add_states, &out->states) < 0)
        return field_refuse(err, "state", "must be running, paused or both");
    if (out->states == 0)
        out->states = 1U << E2B_RUNNING | 1U << E2B_PAUSED;
    const char *time = http_query(request->http, "startedAfter");
    if (time && time_text_parse(time, &out->started_after_ms) < 0)
        return field_refuse(err, "startedAfter", "must be a time such as 2030-01-31T12:00:00Z");
    const char *template = http_query(request->http, "template");
    return template && *template ? e2b_name_parse(template, "template", &out->template, err) : 0;
}

int e2b_sandbox_list(struct e2b_request *request, struct error *err)
{
    static const char *const orders[] = { "desc", "asc", NULL };
    const char *order = http_query(request->http, "order"), *filters = http_query(request->http, "metadata");
    unsigned ascends = 0;
    Bus__Pair pairs[E2B_FILTERS_MAX];
    struct directory_query query = { .tenant = request->tenant, .metadata = pairs };
    CLEANUP(listing_clear) struct listing listing = { 0 };
    if ((order && field_choose(order, "order", orders, &ascends, err) < 0) ||
        (filters && e2b_filters_parse(filters, &request->arena, pairs, &query.metadata_count, err) < 0) ||
        parse_listing(request, &listing, err) < 0 || e2b_page_open(request, orders[ascends], &listing.page, err) < 0)
        return error_kind_code(err->kind);

    query.is_oldest_first = ascends;
    query.before_created_at_ms = listing.page.after.number;
    query.before_id = listing.page.after.id;
    int r = directory_list(request->core, &query, add_sandbox, &listing, err);
    return r < 0 ? r : e2b_page_reply(request, &listing.page, err);
}

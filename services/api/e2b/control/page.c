#include "services/api/e2b/control/page.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/json/field.h"

#define LIMIT_MAX 100

void e2b_page_clear(struct e2b_page *page)
{
    json_decref(TAKE(page->items));
}

int e2b_page_open(const struct e2b_request *request, const char *list, struct e2b_page *out, struct error *err)
{
    struct e2b_page page = { .list = list, .limit = LIMIT_MAX };
    if (e2b_query_number(request, "limit", LIMIT_MAX, &page.limit, err) < 0 || page.limit == 0)
        return field_refuse(err, "limit", "must be from 1 to %d", LIMIT_MAX);
    const char *token = http_query(request->http, "nextToken");
    if (token && *token && page_cursor_parse(list, token, &page.after) < 0)
        return field_refuse(err, "nextToken", "is not an X-Next-Token of this list");
    page.items = json_array();
    if (!page.items)
        return error_no_memory(err);
    *out = page;
    return 0;
}

int e2b_page_add(struct e2b_page *page, json_t *item, uint64_t number, const char *id)
{
    CLEANUP(json_decrefp) json_t *owned = item;
    page->has_more = json_array_size(page->items) == page->limit;
    if (page->has_more)
        return 0;
    page->last.number = number;
    (void)text_copy(page->last.id, sizeof(page->last.id), id);
    return json_array_append(page->items, owned) < 0 ? -ENOMEM : 1;
}

int e2b_page_reply(struct e2b_request *request, const struct e2b_page *page, struct error *err)
{
    int r = e2b_reply(request, 200, json_incref(page->items), err);
    if (r < 0 || !page->has_more)
        return r;
    char token[PAGE_CURSOR_SIZE];
    page_cursor_format(page->list, &page->last, token);
    return http_add_header(request->http, "X-Next-Token", token, err);
}

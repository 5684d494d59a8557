#include "services/api/native/page.h"

#include "lib/cleanup.h"
#include "services/api/json/field.h"

#include <sys/param.h>

int page_parse(const struct request *request, const char *list, struct page *out, struct error *err)
{
    uint64_t limit = 0;
    int r = request_query_number(request, "limit", UINT16_MAX, &limit, err);
    if (r < 0)
        return r;
    struct page page = { .list = list, .limit = limit ? MIN(limit, PAGE_MAX_LIMIT) : PAGE_DEFAULT_LIMIT };
    const char *cursor = http_query(request->http, "cursor");
    if (cursor && page_cursor_parse(list, cursor, &page.after) < 0)
        return field_refuse(err, "cursor", "is not a next_cursor of this list");
    *out = page;
    return 0;
}

json_t *page_to_json(const struct page *page, json_t *data, const struct page_position *next)
{
    char cursor[PAGE_CURSOR_SIZE];
    if (next)
        page_cursor_format(page->list, next, cursor);
    return json_pack("{so ss?}", "data", data, "next_cursor", next ? cursor : NULL);
}

int page_reply(struct request *request, const struct page *page, json_t *data, const struct page_position *next,
               struct error *err)
{
    return request_reply(request, 200, page_to_json(page, data, next), err);
}

/* Pages of a list. */
#pragma once

#include "services/api/http/cursor.h"
#include "services/api/native/request.h"

#define PAGE_DEFAULT_LIMIT 100
#define PAGE_MAX_LIMIT 1000

struct page {
    const char *list; /* Names the list, so that another list's cursor is refused. */
    uint32_t limit;
    struct page_position after; /* Zero on the first page. */
};

/* Reads ?limit= and ?cursor=. */
int page_parse(const struct request *request, const char *list, struct page *out, struct error *err);

/* Replies {data, next_cursor} and takes the reference to `data`. `next` is NULL on the last page. */
int page_reply(struct request *request, const struct page *page, json_t *data, const struct page_position *next,
               struct error *err);

/* That reply's body, for a list that adds to it. */
json_t *page_to_json(const struct page *page, json_t *data, const struct page_position *next);

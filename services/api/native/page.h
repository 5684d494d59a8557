/* Pages of a list, and their cursors. */
#pragma once

#include "services/api/native/request.h"

#define PAGE_DEFAULT_LIMIT 100
#define PAGE_MAX_LIMIT 1000

/* Where a page ended: the sort keys of its last item. A list uses either or both. */
struct page_position {
    uint64_t number;
    char id[129]; /* An ID, or a secret's name. */
};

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

#define PAGE_CURSOR_SIZE 320

void page_cursor_format(const char *list, const struct page_position *position, char out[PAGE_CURSOR_SIZE]);

/* Returns -EINVAL for anything that page_cursor_format() did not make for this list. */
int page_cursor_parse(const char *list, const char *text, struct page_position *out);

/* Pages of a list: ?limit= and ?nextToken=, and the header X-Next-Token. */
#pragma once

#include "services/api/e2b/request.h"
#include "services/api/http/cursor.h"

/* Declare as `CLEANUP(e2b_page_clear) struct e2b_page page = { 0 };`. */
struct e2b_page {
    const char *list;
    uint64_t limit;
    struct page_position after; /* Zero on the first page. */

    json_t *items;
    struct page_position last;
    bool has_more;
};

void e2b_page_clear(struct e2b_page *page);

/* `list` names the list, so that another's token is refused. */
int e2b_page_open(const struct e2b_request *request, const char *list, struct e2b_page *out, struct error *err);

/* Takes the reference to the item, whose sort keys follow it. Returns as a visitor does: 1, 0 once the page is full,
 * or -ENOMEM. */
int e2b_page_add(struct e2b_page *page, json_t *item, uint64_t number, const char *id);

int e2b_page_reply(struct e2b_request *request, const struct e2b_page *page, struct error *err);

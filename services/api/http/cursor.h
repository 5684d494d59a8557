/* The text by which a client asks for the next page of a list. */
#pragma once

#include <stdint.h>

/* Where a page ended: the sort keys of its last item. A list uses either or both. */
struct page_position {
    uint64_t number;
    char id[129]; /* An ID, or a secret's name. */
};

#define PAGE_CURSOR_SIZE 320

void page_cursor_format(const char *list, const struct page_position *position, char out[PAGE_CURSOR_SIZE]);

/* Returns -EINVAL for anything that page_cursor_format() did not make for this list. */
int page_cursor_parse(const char *list, const char *text, struct page_position *out);

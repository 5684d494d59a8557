/* The items of a header's comma-separated value. */
#pragma once

#include "lib/reader.h"

/* `list` may be NULL. */
struct reader header_list_of(const char *list);

/* The next item that is not empty, without the spaces around it. */
bool header_list_next(struct reader *list, struct span *out);

/* Ignores case. */
bool header_list_has(const char *list, const char *item);

/* Sandboxes arranged by who was forked from whom. It does no I/O. */
#pragma once

#include "lib/error.h"

#include <jansson.h>

/* `sandboxes` is the API's list, newest first. The result has each parent before its children, oldest first, and adds
 * `depth` and `branch`, the lines that go before an ID. A parent that is not listed gets a row with only its ID and the
 * state "deleted". Unless `root_id` is NULL, only that sandbox and its descendants are kept. */
int family_arrange(const json_t *sandboxes, const char *root_id, json_t **out, struct error *err);

/* The names that the server knows now, as far as they can be offered to someone who is typing. */
#pragma once

#include "cli/completion/placeholder.h"

#include <jansson.h>

/* An array of strings, which is NULL or empty after any failure, or for a kind that the server does not hold. It waits
 * for five seconds at most. `sandbox`, unless it is NULL, narrows snapshots and processes to that one's.
 *
 * What has no name, or one that is unfit to type, is given by its ID. Other IDs, and tags, come only once `typed`
 * shows that one is wanted. */
json_t *names_fetch(enum value_kind kind, const char *sandbox, const char *typed);

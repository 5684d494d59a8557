/* DNS names, in the one form that policies, grants and the gateway compare. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define HOST_NAME_SIZE 254

/* Lower case, without a final dot. -EINVAL unless every label is 1 to 63 of letters, digits, - and _, and the last
 * starts with a letter, so that no resolver can take the name for an address. */
int host_name_normalize(const char *text, size_t size, char out[HOST_NAME_SIZE]);

/* The pattern is a name, or "*." and a name, which covers every name below it. Both are normalized. */
bool host_name_matches(const char *pattern, const char *name);

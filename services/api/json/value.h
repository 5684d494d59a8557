/* JSON values for replies. Each gives a new reference, or NULL without memory, which json_pack's "o" passes on. */
#pragma once

#include "lib/cleanup.h"
#include "lib/error.h"

#include <jansson.h>
#include <stdint.h>

/* RFC 3339, or null for 0 and for what lies outside the years 0 to 9999. */
json_t *value_time(int64_t unix_ms);

/* For anyone's bytes: invalid UTF-8 and NUL become U+FFFD. */
json_t *value_bytes(const void *bytes, size_t size);
json_t *value_text(const char *text);

/* The same, but null when it is empty. */
json_t *value_text_or_null(const char *text);

json_t *value_base64(const void *bytes, size_t size);

/* Cut to the largest integer that JSON carries here. */
json_t *value_u64(uint64_t number);

struct member {
    const char *name; /* NULL leaves the member out. */
    json_t *value;
};

/* Takes the references to all the values, and is NULL if one that is named is. */
json_t *value_object(const struct member *members, size_t count);

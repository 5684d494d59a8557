/* JSON to and from the bytes of a body. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"
#include "lib/reader.h"

#include <jansson.h>

#define JSON_TEXT_DEPTH_MAX 32
#define JSON_TEXT_VALUES_MAX 65536

/* Parses a client's bytes, which must be one object within those limits, with no NUL and no key twice. */
int json_text_parse(struct span text, json_t **out, struct error *err);

/* About the most memory that these bytes of a text take while it is parsed and used. */
size_t json_text_weight(struct span part);

/* Appends the value on one line. Returns 0 or -ENOMEM, as it does when `value` is NULL. */
int json_text_append(struct buffer *out, const json_t *value);

/* The same, and then a newline. */
int json_text_append_line(struct buffer *out, const json_t *value);

/* The same with no newline, and with the keys of each object in order. */
int json_text_append_sorted(struct buffer *out, const json_t *value);

/* Fields of the API's JSON objects. */
#pragma once

#include "lib/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* What is absent or of another type reads as "", 0 or false. */
static inline const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline uint64_t field_number(const json_t *object, const char *key)
{
    json_int_t number = json_integer_value(json_object_get(object, key));
    return number > 0 ? (uint64_t)number : 0;
}

static inline bool field_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline bool field_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(field_text(object, key), text) == 0;
}

/* Sets a field to the user's text, unless that is NULL. JSON can carry only UTF-8. */
static inline int field_set_text(json_t *object, const char *key, const char *text, struct error *err)
{
    if (text && json_object_set_new(object, key, json_string(text)) < 0)
        return error_refuse(err, ERROR_INVALID, "%s \"%s\" is not valid UTF-8", key, text);
    return 0;
}

#include "services/api/json/field.h"

#include "lib/base64.h"
#include "lib/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

int field_refuse(struct error *err, const char *name, const char *format, ...)
{
    char message[sizeof(err->message)];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    error_format(err, ERROR_INVALID, 0, "%s %s", name, message);
    error_add_detail(err, "field", name);
    return -EINVAL;
}

int field_wrong_shape(struct error *err, const char *name, const char *shape)
{
    error_format(err, ERROR_WRONG_SHAPE, 0, "%s must be %s", name, shape);
    error_add_detail(err, "field", name);
    return -EINVAL;
}

json_t *field_get(const json_t *object, const char *name)
{
    const char *dot = strrchr(name, '.');
    json_t *value = json_object_get(object, dot ? dot + 1 : name);
    return json_is_null(value) ? NULL : value;
}

int field_require(const json_t *object, const char *name, struct error *err)
{
    return field_get(object, name) ? 0 : field_wrong_shape(err, name, "given");
}

int field_text(const json_t *object, const char *name, size_t max_bytes, const char **out, struct error *err)
{
    const json_t *value = field_get(object, name);
    if (!value)
        return 0;
    if (!json_is_string(value))
        return field_wrong_shape(err, name, "a string");
    if (json_string_length(value) > max_bytes)
        return field_refuse(err, name, "is longer than %zu bytes", max_bytes);
    *out = json_string_value(value);
    return 0;
}

int field_flag(const json_t *object, const char *name, bool *out, struct error *err)
{
    const json_t *value = field_get(object, name);
    if (!value)
        return 0;
    if (!json_is_boolean(value))
        return field_wrong_shape(err, name, "true or false");
    *out = json_is_true(value);
    return 0;
}

int field_number(const json_t *object, const char *name, uint64_t min, uint64_t max, uint64_t *out, struct error *err)
{
    const json_t *value = field_get(object, name);
    if (!value)
        return 0;
    if (!json_is_integer(value))
        return field_wrong_shape(err, name, "an integer");
    json_int_t number = json_integer_value(value);
    if (number < 0 || (uint64_t)number < min || (uint64_t)number > max)
        return field_refuse(err, name, "must be from %" PRIu64 " to %" PRIu64, min, max);
    *out = (uint64_t)number;
    return 0;
}

int field_u32(const json_t *object, const char *name, uint32_t min, uint32_t max, uint32_t *out, struct error *err)
{
    uint64_t number = 0;
    int r = field_number(object, name, min, max, &number, err);
    if (r == 0 && field_get(object, name))
        *out = (uint32_t)number;
    return r;
}

int field_duration_ms(const json_t *object, const char *name, uint64_t *out, struct error *err)
{
    const char *text = NULL;
    int r = field_text(object, name, SIZE_MAX, &text, err);
    if (r < 0 || !text)
        return r;
    if (text_to_duration_ms(text, out) < 0)
        return field_refuse(err, name, "must be a positive number and one of s, m, h or d, such as 30s or 1.5m");
    return 0;
}

int field_object(const json_t *object, const char *name, json_t **out, struct error *err)
{
    json_t *value = field_get(object, name);
    if (!value)
        return 0;
    if (!json_is_object(value))
        return field_wrong_shape(err, name, "an object");
    *out = value;
    return 0;
}

int field_array(const json_t *object, const char *name, size_t max_count, json_t **out, struct error *err)
{
    json_t *value = field_get(object, name);
    if (!value)
        return 0;
    if (!json_is_array(value))
        return field_wrong_shape(err, name, "an array");
    if (json_array_size(value) > max_count)
        return field_refuse(err, name, "has more than %zu entries", max_count);
    *out = value;
    return 0;
}

int field_choice(const json_t *object, const char *name, const char *const *choices, unsigned *out, struct error *err)
{
    const char *text = NULL;
    int r = field_text(object, name, SIZE_MAX, &text, err);
    return r < 0 || !text ? r : field_choose(text, name, choices, out, err);
}

int field_choose(const char *text, const char *name, const char *const *choices, unsigned *out, struct error *err)
{
    char list[256] = "";
    for (unsigned i = 0; choices[i]; i++) {
        if (strcmp(text, choices[i]) == 0) {
            *out = i;
            return 0;
        }
        size_t used = strlen(list);
        (void)text_format(list + used, sizeof(list) - used, "%s%s", i > 0 ? ", " : "", choices[i]);
    }
    return field_refuse(err, name, "must be one of: %s", list);
}

int field_base64(const json_t *object, const char *name, size_t max_bytes, struct buffer *out, struct error *err)
{
    const char *text = NULL;
    int r = field_text(object, name, SIZE_MAX, &text, err);
    if (r < 0 || !text)
        return r;

    size_t size_before = out->size;
    r = base64_decode(text, strlen(text), out);
    if (r == -ENOMEM)
        return error_no_memory(err);
    if (r < 0)
        return field_refuse(err, name, "must be standard base64, padded and with no line breaks");
    if (out->size - size_before > max_bytes)
        return field_refuse(err, name, "holds more than %zu bytes", max_bytes);
    return 0;
}

const char *field_text_or_empty(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

#include "services/api/http/json_text.h"

#include "lib/cleanup.h"

#include <string.h>

/* The text, the library's two copies of a string, and what is decoded from it. */
#define BYTE_WEIGHT 4
#define VALUE_WEIGHT 64
#define CONTAINER_WEIGHT 256

/* The library recurses, on a small stack, and takes some forty bytes for a value of one. So measure first. */
static int check_size(struct span text, struct error *err)
{
    size_t depth = 0, values = 0;
    bool is_in_string = false;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte == '"')
            is_in_string = !is_in_string;
        else if (is_in_string)
            i += byte == '\\';
        else if ((byte == '[' || byte == '{') && ++depth > JSON_TEXT_DEPTH_MAX)
            return error_refuse(err, ERROR_INVALID, "the JSON is nested more than %d deep", JSON_TEXT_DEPTH_MAX);
        else if ((byte == ',' || byte == '[' || byte == '{') && ++values > JSON_TEXT_VALUES_MAX)
            return error_refuse(err, ERROR_INVALID, "the JSON has more than %d values", JSON_TEXT_VALUES_MAX);
        else if ((byte == ']' || byte == '}') && depth > 0)
            depth--;
    }
    return 0;
}

int json_text_parse(struct span text, json_t **out, struct error *err)
{
    int r = check_size(text, err);
    if (r < 0)
        return r;

    json_error_t fault;
    const char *bytes = text.size > 0 ? (const char *)text.data : "";
    size_t flags = JSON_DECODE_ANY | JSON_REJECT_DUPLICATES;
    CLEANUP(json_decrefp) json_t *value = json_loadb(bytes, text.size, flags, &fault);
    if (!value && json_error_code(&fault) == json_error_null_character)
        return error_refuse(err, ERROR_INVALID, "a string in the JSON holds a NUL, at byte %d", fault.position);
    if (!value) {
        /* The library goes on to quote the text, which may be a secret. */
        const char *quote = strstr(fault.text, " near '");
        int size = (int)(quote ? (size_t)(quote - fault.text) : strlen(fault.text));
        return error_refuse(err, ERROR_INVALID, "malformed JSON at byte %d: %.*s", fault.position, size, fault.text);
    }
    if (!json_is_object(value))
        return error_refuse(err, ERROR_WRONG_SHAPE, "the JSON must be an object");
    *out = TAKE(value);
    return 0;
}

size_t json_text_weight(struct span part)
{
    size_t values = 0, containers = 0;
    for (size_t i = 0; i < part.size; i++) {
        values += part.data[i] == ',';
        containers += part.data[i] == '[' || part.data[i] == '{';
    }
    return BYTE_WEIGHT * part.size + VALUE_WEIGHT * values + CONTAINER_WEIGHT * containers;
}

static int append_piece(const char *bytes, size_t size, void *out)
{
    return buffer_append(out, bytes, size) < 0 ? -1 : 0;
}

int json_text_append(struct buffer *out, const json_t *value)
{
    return value && json_dump_callback(value, append_piece, out, JSON_COMPACT) == 0 ? 0 : -ENOMEM;
}

int json_text_append_line(struct buffer *out, const json_t *value)
{
    return json_text_append(out, value) < 0 ? -ENOMEM : buffer_append(out, "\n", 1);
}

int json_text_append_sorted(struct buffer *out, const json_t *value)
{
    return json_dump_callback(value, append_piece, out, JSON_COMPACT | JSON_SORT_KEYS) == 0 ? 0 : -ENOMEM;
}

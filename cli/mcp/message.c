#include "cli/mcp/message.h"

#include "cli/client/field.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <stdarg.h>

#define COMPLAINT_BYTES 1024

json_t *message_error(json_t *id, enum rpc_code code, const char *format, ...)
{
    char text[COMPLAINT_BYTES];
    char safe[2 * COMPLAINT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return json_pack("{ss sO? s{si ss}}", "jsonrpc", "2.0", "id", id, "error", "code", code, "message",
                     text_escape(text, strlen(text), safe, sizeof safe));
}

const char *message_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

/* A model may write a number of any length, and must hear which argument is wrong. */
static json_t *line_load(struct span line, json_error_t *fault)
{
    const size_t flags = JSON_ALLOW_NUL | JSON_DECODE_ANY;
    json_t *whole = json_loadb((const char *)line.data, line.size, flags, fault);
    if (whole || json_error_code(fault) != json_error_numeric_overflow)
        return whole;
    whole = json_loadb((const char *)line.data, line.size, flags | JSON_DECODE_INT_AS_REAL, fault);
    double id = json_real_value(json_object_get(whole, "id"));
    if (json_is_real(json_object_get(whole, "id")) && id >= 0 && id <= UINT32_MAX)
        (void)json_object_set_new(whole, "id", json_integer((json_int_t)id));
    return whole;
}

static const char *shape_fault(const json_t *whole)
{
    const json_t *id = json_object_get(whole, "id");
    const json_t *params = json_object_get(whole, "params");
    if (!json_is_object(whole))
        return "a message is one JSON object; batches are not supported";
    if (!field_is(whole, "jsonrpc", "2.0"))
        return "\"jsonrpc\" must be \"2.0\"";
    if (json_object_get(whole, "result") || json_object_get(whole, "error"))
        return NULL;
    if (!message_text(json_object_get(whole, "method")))
        return "\"method\" must be a string";
    if (id && !json_is_string(id) && !json_is_integer(id))
        return "\"id\" must be a string or an integer";
    return params && !json_is_object(params) && !json_is_null(params) ? "\"params\" must be an object" : NULL;
}

bool message_parse(struct span line, struct message *out, json_t **refusal)
{
    json_error_t syntax;
    json_auto_t *whole = line_load(line, &syntax);
    json_t *id = json_object_get(whole, "id");
    id = json_is_string(id) || json_is_integer(id) ? id : NULL;
    const char *fault = whole ? shape_fault(whole) : syntax.text;
    if (fault) {
        *refusal = message_error(id, whole ? RPC_INVALID_REQUEST : RPC_PARSE_ERROR, "%s", fault);
        return false;
    }
    json_t *params = json_object_get(whole, "params");
    *out = (struct message){ .id = id,
                             .method = message_text(json_object_get(whole, "method")),
                             .params = json_is_object(params) ? params : NULL };
    out->whole = TAKE(whole);
    return true;
}

void message_clear(struct message *message)
{
    json_decref(TAKE(message->whole));
}

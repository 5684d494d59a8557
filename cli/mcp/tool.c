#include "cli/mcp/tool.h"

#include "cli/mcp/message.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <inttypes.h>
#include <string.h>

static void list_add(char *list, size_t size, const char *name)
{
    (void)text_format(list + strlen(list), size - strlen(list), "%s%s", *list ? ", " : "", name);
}

int tool_find(const char *name, const struct tool **out, struct error *err)
{
    char names[sizeof err->message] = "";
    for (const struct tool *tool = tools; tool->name; tool++) {
        if (strcmp(tool->name, name) == 0) {
            *out = tool;
            return 0;
        }
        list_add(names, sizeof names, tool->name);
    }
    return error_refuse(err, ERROR_NOT_FOUND, "there is no tool \"%.64s\"; the tools are %s", name, names);
}

static json_t *type_to_json(const struct parameter *parameter)
{
    switch (parameter->type) {
    case PARAMETER_TEXT:
        return json_pack("{ss si}", "type", "string", "minLength", 1);
    case PARAMETER_CHOICE:
        return json_pack("{ss s[ss] ss}", "type", "string", "enum", parameter->choices[0], parameter->choices[1],
                         "default", parameter->choices[0]);
    case PARAMETER_NUMBER:
        return json_pack("{ss sI sI sI}", "type", "integer", "minimum", (json_int_t)parameter->min, "maximum",
                         (json_int_t)parameter->max, "default", (json_int_t)parameter->fallback);
    case PARAMETER_FLAG:
        return json_pack("{ss sb}", "type", "boolean", "default", false);
    default:
        return json_pack("{ss}", "type", "string");
    }
}

json_t *tool_to_json(const struct tool *tool)
{
    json_auto_t *properties = json_object();
    json_auto_t *required = json_array();
    for (const struct parameter *const *each = tool->parameters; *each; each++) {
        json_auto_t *schema = type_to_json(*each);
        if (json_object_set_new(schema, "description", json_string((*each)->description)) < 0 ||
            json_object_set(properties, (*each)->name, schema) < 0 ||
            ((*each)->is_required && json_array_append_new(required, json_string((*each)->name)) < 0))
            return NULL;
    }
    return json_pack("{ss ss s{ss sO sO sb} s{sb sb}}", "name", tool->name, "description", tool->description,
                     "inputSchema", "type", "object", "properties", properties, "required", required,
                     "additionalProperties", false, "annotations", "readOnlyHint", tool->effect == TOOL_READS,
                     "destructiveHint", tool->effect == TOOL_DESTROYS);
}

static int unknown_refuse(const struct tool *tool, const char *name, struct error *err)
{
    char names[sizeof err->message] = "";
    for (const struct parameter *const *each = tool->parameters; *each; each++) {
        if (strcmp((*each)->name, name) == 0)
            return 0;
        list_add(names, sizeof names, (*each)->name);
    }
    return error_refuse(err, ERROR_INVALID, "%s has no argument \"%.64s\"; it takes %s", tool->name, name,
                        *names ? names : "none");
}

static int value_check(const struct parameter *parameter, const json_t *value, struct error *err)
{
    const char *name = parameter->name;
    const char *text = message_text(value);
    double number = json_number_value(value);
    switch (parameter->type) {
    case PARAMETER_TEXT:
        if (text && *text)
            return 0;
        return error_refuse(err, ERROR_INVALID, "\"%s\" must be a string that is not empty and has no NUL", name);
    case PARAMETER_CHOICE:
        if (text && (strcmp(text, parameter->choices[0]) == 0 || strcmp(text, parameter->choices[1]) == 0))
            return 0;
        return error_refuse(err, ERROR_INVALID, "\"%s\" must be \"%s\" or \"%s\"", name, parameter->choices[0],
                            parameter->choices[1]);
    case PARAMETER_NUMBER:
        /* To JSON Schema, 5.0 is an integer. */
        if (json_is_number(value) && number >= (double)parameter->min && number <= (double)parameter->max &&
            number == (double)(uint64_t)number)
            return 0;
        return error_refuse(err, ERROR_INVALID, "\"%s\" must be an integer from %" PRIu64 " to %" PRIu64, name,
                            parameter->min, parameter->max);
    case PARAMETER_FLAG:
        return json_is_boolean(value) ? 0 : error_refuse(err, ERROR_INVALID, "\"%s\" must be true or false", name);
    default:
        return json_is_string(value) ? 0 : error_refuse(err, ERROR_INVALID, "\"%s\" must be a string", name);
    }
}

static int argument_take(const struct parameter *parameter, json_t *value, json_t *arguments, struct error *err)
{
    value = json_is_null(value) ? NULL : value;
    if (!value && parameter->is_required)
        return error_refuse(err, ERROR_INVALID, "\"%s\" is missing. %s", parameter->name, parameter->description);
    int r = value ? value_check(parameter, value, err) : 0;
    if (r < 0)
        return r;

    json_auto_t *made = NULL;
    if (parameter->type == PARAMETER_NUMBER)
        value = made = json_integer(value ? (json_int_t)json_number_value(value) : (json_int_t)parameter->fallback);
    else if (parameter->type == PARAMETER_CHOICE && !value)
        value = made = json_string(parameter->choices[0]);
    else if (!value)
        return 0;
    return json_object_set(arguments, parameter->name, value) < 0 ? error_no_memory(err) : 0;
}

int tool_check(const struct tool *tool, json_t *given, json_t **out, struct error *err)
{
    if (given && !json_is_null(given) && !json_is_object(given))
        return error_refuse(err, ERROR_INVALID, "the arguments must be a JSON object");
    int r = 0;
    for (void *each = json_object_iter(given); r == 0 && each; each = json_object_iter_next(given, each))
        r = unknown_refuse(tool, json_object_iter_key(each), err);

    json_auto_t *arguments = json_object();
    for (const struct parameter *const *each = tool->parameters; r == 0 && *each; each++)
        r = argument_take(*each, json_object_get(given, (*each)->name), arguments, err);
    if (r == 0)
        *out = TAKE(arguments);
    return r;
}

#include "cli/mcp/call.h"

#include "cli/client/field.h"
#include "cli/mcp/excerpt.h"
#include "lib/cleanup.h"

#include <inttypes.h>
#include <stdarg.h>

void call_show(struct call *call, struct span bytes)
{
    call->lacks_memory |= excerpt_write(bytes, &call->text) < 0;
}

void call_say(struct call *call, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    call_show(call, (struct span){ (const uint8_t *)line, strlen(line) });
}

int call_list_items(struct call *call, const json_t *items, line_fn *describe, const char *if_empty, struct error *err)
{
    size_t count = json_array_size(items);
    uint64_t first = field_number(call->arguments, "offset");
    if (first > 0 && first >= count)
        return error_refuse(err, ERROR_INVALID, "\"offset\" is past the end of the list, which has %zu lines", count);
    if (count == 0)
        call_say(call, "%s", if_empty);

    for (size_t i = first; i < count; i++) {
        CLEANUP(buffer_clear) struct buffer line = { 0 };
        int r = describe(json_array_get(items, i), &line, err);
        if (r < 0)
            return r;
        if (i > first && call->text.size + line.size > call->estate->output_max_bytes) {
            call_say(call, "[Cut: %zu more lines. Call again with offset %zu.]", count - i, i);
            break;
        }
        call_show(call, (struct span){ line.data, line.size });
    }
    return 0;
}

/* The same words for an ID that is someone else's as for one that is nobody's. */
static int id_refuse(const struct call *call, const char *key, const char *kind, const char *lister, struct error *err)
{
    return error_refuse(err, ERROR_NOT_FOUND, "\"%s\": you have no %s with the ID \"%.64s\"; %s gives the IDs of yours",
                        key, kind, field_text(call->arguments, key), lister);
}

int call_snapshot(const struct call *call, const char *key, struct snapshot_id *out, struct error *err)
{
    if (snapshot_id_parse(field_text(call->arguments, key), out) < 0 || !estate_has(call->estate, out->text))
        return id_refuse(call, key, "snapshot", "list_snapshots", err);
    return 0;
}

static int sandbox_take(struct call *call, struct error *err)
{
    const char *text = field_text(call->arguments, "sandbox");
    if (*text && (sandbox_id_parse(text, &call->sandbox) < 0 || !estate_has(call->estate, call->sandbox.text)))
        return id_refuse(call, "sandbox", "sandbox", "list_sandboxes", err);
    return 0;
}

json_t *call_path(const struct call *call, const char *key)
{
    const char *path = field_text(call->arguments, key);
    const char *project = call->estate->folder.name;
    if (*path == '/' || (*path == '~' && (!path[1] || path[1] == '/')))
        return json_string(path);
    return json_sprintf("~%s%s%s%s", *project ? "/" : "", project, *path ? "/" : "", path);
}

static json_t *result_make(const struct call *call, bool is_error)
{
    const char *text = call->text.size ? (const char *)call->text.data : "";
    return call->lacks_memory ? NULL
                              : json_pack("{s[{ss ss%}] sb}", "content", "type", "text", "text", text, call->text.size,
                                          "isError", is_error);
}

json_t *call_failure(const struct error *err)
{
    struct call call = { 0 };
    call_say(&call, "%s", err->message);
    /* The message's own advice is for a person at a terminal. */
    if (err->kind == ERROR_QUOTA || err->kind == ERROR_CAPACITY)
        call_say(&call, ". You can make room with delete_sandbox and delete_snapshot");
    json_t *result = result_make(&call, true);
    buffer_clear(&call.text);
    return result;
}

json_t *call_run(const struct estate *estate, const struct tool *tool, json_t *arguments)
{
    struct error err = { 0 };
    json_auto_t *checked = NULL;
    int r = tool_check(tool, arguments, &checked, &err);
    struct call call = { .estate = estate, .client = estate->client, .arguments = checked };
    if (r == 0)
        r = sandbox_take(&call, &err);
    if (r == 0)
        r = tool->run(&call, &err);
    if (r > 0)
        r = error_set(&err, -EINTR, "the call was interrupted");
    json_t *result = r < 0 ? call_failure(&err) : result_make(&call, false);
    buffer_clear(&call.text);
    return result;
}

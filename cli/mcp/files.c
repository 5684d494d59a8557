/* The tools for a sandbox's files. */
#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/copy/file.h"
#include "cli/mcp/call.h"
#include "cli/mcp/excerpt.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <inttypes.h>

static int part_read_once(struct client *client, const struct api_request *request, struct buffer *out,
                          struct error *err)
{
    CLEANUP(exchange_freep) struct exchange *exchange = NULL;
    struct span piece = { 0 };
    buffer_clear(out);
    int r = exchange_open(client, request, &exchange, err);
    while (r == 0 && (r = exchange_read(exchange, &piece, err)) == 0 && piece.size > 0)
        r = buffer_append(out, piece.data, piece.size) < 0 ? error_no_memory(err) : 0;
    return r;
}

static int part_read(struct call *call, uint64_t offset, size_t size, struct buffer *out, struct error *err)
{
    struct api_path route;
    api_path_format(&route, "/v1/sandboxes/%s/files:read", call->sandbox.text);
    json_auto_t *body = json_pack("{so sI sI}", "path", call_path(call, "path"), "offset", (json_int_t)offset, "length",
                                  (json_int_t)size);
    if (!body)
        return error_no_memory(err);
    struct retry retry = { 0 };
    int r = 0;
    do
        r = part_read_once(call->client, &(struct api_request){ "POST", route.text, .json = body }, out, err);
    while (r < 0 && client_retries(call->client, &retry, err));
    return r;
}

int tool_read_file(struct call *call, struct error *err)
{
    size_t max_bytes = call->estate->output_max_bytes;
    uint64_t offset = field_number(call->arguments, "offset");
    CLEANUP(buffer_clear) struct buffer part = { 0 };
    int r = part_read(call, offset, max_bytes + CHARACTER_MAX_BYTES, &part, err);
    if (r < 0)
        return r;

    struct span shown = { part.data, part.size };
    if (field_is(call->arguments, "encoding", "base64")) {
        shown.size = part.size < max_bytes / 4 * 3 ? part.size : max_bytes / 4 * 3;
        call->lacks_memory |= base64_encode(shown.data, shown.size, &call->text) < 0;
    } else {
        shown = excerpt_head(shown, max_bytes);
        call_show(call, shown);
        if (excerpt_size(shown) > shown.size)
            call_say(call, "\n[Bytes that are not text show as \\xNN. Encoding \"base64\" gives them exactly.]");
    }
    if (part.size == 0)
        call_say(call, offset ? "[The file ends before this offset.]" : "[The file is empty.]");
    if (shown.size < part.size)
        call_say(call, "\n[Cut: the file goes on. Call again with offset %" PRIu64 ".]", offset + shown.size);
    return 0;
}

int tool_write_file(struct call *call, struct error *err)
{
    const json_t *content = json_object_get(call->arguments, "content");
    struct span bytes = { (const uint8_t *)json_string_value(content), json_string_length(content) };
    CLEANUP(buffer_clear) struct buffer decoded = { 0 };
    if (field_is(call->arguments, "encoding", "base64")) {
        if (base64_decode((const char *)bytes.data, bytes.size, &decoded) < 0)
            return error_refuse(err, ERROR_INVALID, "\"content\" must be standard base64, padded and on one line");
        bytes = (struct span){ decoded.data, decoded.size };
    }

    CLEANUP(closep) int fd = -1;
    json_auto_t *path = call_path(call, "path");
    int r = path ? scratch_bytes(bytes.data, bytes.size, &fd, err) : error_no_memory(err);
    if (r < 0)
        return r;
    struct copy copy = { .client = call->client, .sandbox = call->sandbox, .tally.is_quiet = true };
    call_say(call, "Wrote %zu bytes.", bytes.size);
    return copy_file_in(&copy, fd, json_string_value(path), field_flag(call->arguments, "executable") ? 0755 : 0, err);
}

static int entry_describe(const json_t *entry, struct buffer *out, struct error *err)
{
    const char *path = field_text(entry, "path");
    const char *target = field_text(entry, "symlink_target");
    char safe_path[PATH_MAX];
    char safe_target[PATH_MAX];
    int r = buffer_printf(out, "%s %03" PRIo64 " %" PRIu64 " %s%s%s\n", field_text(entry, "file_type"),
                          field_number(entry, "mode") & 07777, field_number(entry, "size_bytes"),
                          text_escape(path, strlen(path), safe_path, sizeof safe_path), *target ? " -> " : "",
                          text_escape(target, strlen(target), safe_target, sizeof safe_target));
    return r < 0 ? error_no_memory(err) : 0;
}

int tool_list_files(struct call *call, struct error *err)
{
    struct api_path route;
    api_path_format(&route, "/v1/sandboxes/%s/files:list", call->sandbox.text);
    json_auto_t *reply = NULL;
    json_auto_t *body =
        json_pack("{so sO}", "path", call_path(call, "path"), "depth", json_object_get(call->arguments, "depth"));
    int r = body ? call_json(call->client, (struct api_request){ "POST", route.text, .json = body }, &reply, err)
                 : error_no_memory(err);
    if (r < 0)
        return r;
    return call_list_items(call, json_object_get(reply, "entries"), entry_describe, "The directory is empty.", err);
}

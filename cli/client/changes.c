#include "cli/client/changes.h"

#include "cli/client/call.h"
#include "cli/client/field.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <limits.h>

#define PAGE_ITEMS "1000"
/* The server gives up sooner. */
#define SILENCE_MAX_MS ((uint64_t)10 * 60 * 1000)

int change_describe(const json_t *change, struct buffer *out, struct error *err)
{
    const char *path = field_text(change, "path");
    const char *encoded = field_text(change, "path_base64");
    CLEANUP(buffer_clear) struct buffer exact = { 0 };
    if (*encoded && base64_decode(encoded, strlen(encoded), &exact) < 0)
        return error_set(err, -EPROTO, "the server sent a malformed path");
    if (*encoded)
        path = (const char *)exact.data;

    char safe[4 * PATH_MAX];
    int letter = field_is(change, "change", "added") ? 'A' : field_is(change, "change", "removed") ? 'D' : 'M';
    bool needs_slash = field_is(change, "file_type", "directory") && strcmp(path, "/") != 0;
    text_escape(path, strlen(path), safe, sizeof safe);
    return buffer_printf(out, "%c %s%s\n", letter, safe, needs_slash ? "/" : "") < 0 ? error_no_memory(err) : 0;
}

static int page_get(struct client *client, struct api_path path, const char *cursor, json_t **page, struct error *err)
{
    int r = api_path_add(&path, "cursor", cursor, err);
    struct api_request request = {
        .method = "GET", .path = path.text, .silence_max_ms = SILENCE_MAX_MS, .doing = "Comparing"
    };
    return r < 0 ? r : call_json(client, request, page, err);
}

static int pages_get(struct client *client, const struct api_path *path, json_t *changes, struct error *err)
{
    json_auto_t *cursor = NULL;
    do {
        json_auto_t *page = NULL;
        int r = page_get(client, *path, json_string_value(cursor), &page, err);
        if (r < 0)
            return r;
        if (json_array_extend(changes, json_object_get(page, "data")) < 0)
            return error_set(err, -EPROTO, "the server at %s sent no list; check BERTH_URL", client->url);
        json_decref(cursor);
        cursor = json_incref(json_object_get(page, "next_cursor"));
    } while (json_is_string(cursor));
    return 0;
}

int changes_get(struct client *client, const struct changes_query *query, json_t **out, struct error *err)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/diff?limit=" PAGE_ITEMS "&from=%s", query->sandbox.text, query->from.text);
    json_auto_t *changes = json_array();
    int r = changes ? api_path_add(&path, "to", *query->to.text ? query->to.text : NULL, err) : error_no_memory(err);
    if (r == 0)
        r = api_path_add(&path, "path", query->path, err);
    if (r == 0)
        r = pages_get(client, &path, changes, err);
    if (r == 0)
        *out = TAKE(changes);
    return r;
}

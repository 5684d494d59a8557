/* The tools that take and use snapshots. */
#include "cli/client/call.h"
#include "cli/client/changes.h"
#include "cli/client/field.h"
#include "cli/client/sandbox.h"
#include "cli/mcp/call.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* So that `berth run --snapshot LABEL` never means an agent's snapshot by chance. */
#define LABEL_PREFIX "mcp: "
#define LABEL_MAX_BYTES 200
/* Every command leaves its output here, which would bury the changes that the agent made. */
#define OUR_DIRECTORY "/var/lib/berth"

int tool_snapshot(struct call *call, struct error *err)
{
    const char *label = field_text(call->arguments, "label");
    if (strlen(label) > LABEL_MAX_BYTES)
        return error_refuse(err, ERROR_INVALID, "\"label\" may have %d bytes at most", LABEL_MAX_BYTES);
    json_auto_t *body = json_pack("{ss+}", "label", LABEL_PREFIX, label);
    if (!body)
        return error_no_memory(err);

    json_auto_t *snapshot = NULL;
    int r = sandbox_call_make(call->client, call->sandbox,
                              &(struct sandbox_action){ "POST", "/snapshots", .body = body }, &snapshot, err);
    if (r < 0)
        return r;
    call_say(call, "Took %s.", field_text(snapshot, "id"));
    return estate_add(call->estate, field_text(snapshot, "id"), err);
}

static int snapshot_describe(const json_t *snapshot, struct buffer *out, struct error *err)
{
    char safe[4 * LABEL_MAX_BYTES + 1] = "";
    const char *label = text_after(field_text(snapshot, "label"), LABEL_PREFIX);
    if (label)
        text_escape(label, strlen(label), safe, sizeof safe);
    int r =
        buffer_printf(out, "%s of %s, taken %s%s%s\n", field_text(snapshot, "id"), field_text(snapshot, "sandbox_id"),
                      field_text(snapshot, "created_at"), *safe ? ": " : "", safe);
    return r < 0 ? error_no_memory(err) : 0;
}

int tool_list_snapshots(struct call *call, struct error *err)
{
    json_auto_t *snapshots = NULL;
    int r = estate_snapshots(call->estate, &snapshots, err);
    return r < 0 ? r : call_list_items(call, snapshots, snapshot_describe, "None. snapshot takes one.", err);
}

int tool_delete_snapshot(struct call *call, struct error *err)
{
    struct snapshot_id id;
    int r = call_snapshot(call, "snapshot", &id, err);
    if (r < 0)
        return r;
    struct api_path path;
    api_path_format(&path, "/v1/snapshots/%s", id.text);
    call_say(call, "Deleted %s.", id.text);
    return call_json(call->client, (struct api_request){ .method = "DELETE", .path = path.text }, NULL, err);
}

int tool_rollback(struct call *call, struct error *err)
{
    struct snapshot_id id;
    int r = call_snapshot(call, "snapshot", &id, err);
    if (r < 0)
        return r;
    call_say(call, "%s is back at %s.", call->sandbox.text, id.text);
    return sandbox_call_rollback(call->client, call->sandbox, id, true, NULL, err);
}

int tool_diff(struct call *call, struct error *err)
{
    struct changes_query query = { call->sandbox, .path = json_string_value(json_object_get(call->arguments, "path")) };
    json_auto_t *changes = NULL;
    int r = call_snapshot(call, "snapshot", &query.from, err);
    if (r == 0 && json_object_get(call->arguments, "to"))
        r = call_snapshot(call, "to", &query.to, err);
    if (r == 0)
        r = changes_get(call->client, &query, &changes, err);
    for (size_t i = json_array_size(changes); i > 0; i--) {
        const char *rest = text_after(field_text(json_array_get(changes, i - 1), "path"), OUR_DIRECTORY);
        if (rest && (!*rest || *rest == '/'))
            json_array_remove(changes, i - 1);
    }
    return r < 0 ? r : call_list_items(call, changes, change_describe, "No file has changed.", err);
}

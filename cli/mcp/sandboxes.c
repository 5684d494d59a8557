/* The tools that make, list and delete sandboxes. */
#include "cli/client/field.h"
#include "cli/client/sandbox.h"
#include "cli/mcp/call.h"
#include "cli/project/project.h"
#include "lib/cleanup.h"

/* The policy stays the person's. The rest, and the project, come with the snapshot. */
static int restore(struct call *call, json_t *request, struct sandbox_id *out, struct error *err)
{
    struct snapshot_id snapshot;
    (void)json_object_del(request, "template");
    (void)json_object_del(request, "resources");
    int r = call_snapshot(call, "snapshot", &snapshot, err);
    if (r == 0)
        r = field_set_text(request, "snapshot_id", snapshot.text, err);
    return r < 0 ? r : sandbox_call_create(call->client, request, out, err);
}

int tool_create_sandbox(struct call *call, struct error *err)
{
    const struct estate *estate = call->estate;
    json_auto_t *request = json_deep_copy(estate->request);
    struct sandbox_id id;
    int r = request ? estate_reserve(estate, 1, err) : error_no_memory(err);
    if (r < 0)
        return r;

    if (json_object_get(call->arguments, "snapshot"))
        r = restore(call, request, &id, err);
    else if (*estate->folder.name)
        r = project_create(call->client, request, &estate->folder, NULL, &id, err);
    else
        r = sandbox_call_create(call->client, request, &id, err);
    if (r != 0)
        return r;
    call_say(call, "Created %s. Its working directory is ~/%s", id.text, estate->folder.name);
    return estate_add(estate, id.text, err);
}

static int sandbox_describe(const json_t *sandbox, struct buffer *out, struct error *err)
{
    const char *parent = field_text(sandbox, "parent_id");
    int r = buffer_printf(out, "%s %s, created %s%s%s\n", field_text(sandbox, "id"), field_text(sandbox, "state"),
                          field_text(sandbox, "created_at"), *parent ? ", forked from " : "", parent);
    return r < 0 ? error_no_memory(err) : 0;
}

int tool_list_sandboxes(struct call *call, struct error *err)
{
    json_auto_t *sandboxes = NULL;
    int r = estate_sandboxes(call->estate, &sandboxes, err);
    return r < 0 ? r : call_list_items(call, sandboxes, sandbox_describe, "None. create_sandbox makes one.", err);
}

int tool_delete_sandbox(struct call *call, struct error *err)
{
    call_say(call, "Deleted %s.", call->sandbox.text);
    return sandbox_call_act(call->client, call->sandbox, &sandbox_action_delete, NULL, err);
}

int tool_fork(struct call *call, struct error *err)
{
    json_auto_t *reply = NULL;
    json_auto_t *body = json_pack("{sO}", "count", json_object_get(call->arguments, "count"));
    int r = body ? estate_reserve(call->estate, field_number(body, "count"), err) : error_no_memory(err);
    if (r == 0)
        r = sandbox_call_make(call->client, call->sandbox, &(struct sandbox_action){ "POST", ":fork", .body = body },
                              &reply, err);

    const json_t *children = json_object_get(reply, "sandboxes");
    for (size_t i = 0; r == 0 && i < json_array_size(children); i++) {
        struct sandbox_id child;
        if (sandbox_id_parse(field_text(json_array_get(children, i), "id"), &child) < 0)
            return error_set(err, -EPROTO, "the server sent no sandbox ID");
        call_say(call, "%s\n", child.text);
        r = estate_add(call->estate, child.text, err);
    }
    return r;
}

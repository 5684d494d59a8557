#include "cli/client/sandbox.h"

#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/client/refusal.h"
#include "lib/cleanup.h"

const struct sandbox_action sandbox_action_delete = { "DELETE", "", "Deleting the sandbox" };

static int operation_succeed(struct client *client, struct api_request request, json_t **out, struct error *err)
{
    json_auto_t *operation = NULL;
    int r = call_operation(client, request, &operation, err);
    if (r < 0)
        return r;
    if (!field_is(operation, "state", "succeeded"))
        return refusal_of_operation(operation, err);
    if (out)
        *out = TAKE(operation);
    return 0;
}

int sandbox_call_create(struct client *client, const json_t *request, struct sandbox_id *out, struct error *err)
{
    struct api_request call = {
        .method = "POST", .path = "/v1/sandboxes?wait=true", .json = request, .doing = "Creating the sandbox"
    };
    json_auto_t *operation = NULL;
    int r = operation_succeed(client, call, &operation, err);
    if (r == 0 && sandbox_id_parse(field_text(operation, "target_id"), out) < 0)
        return error_set(err, -EPROTO, "the server sent no sandbox ID");
    return r;
}

int sandbox_call_get(struct client *client, struct sandbox_id id, json_t **out, struct error *err)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s", id.text);
    return call_get(client, path.text, out, err);
}

int sandbox_call_act(struct client *client, struct sandbox_id id, const struct sandbox_action *action,
                     json_t **operation, struct error *err)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s%s?wait=true", id.text, action->suffix);
    struct api_request call = {
        .method = action->method, .path = path.text, .json = action->body, .doing = action->doing
    };
    return operation_succeed(client, call, operation, err);
}

int sandbox_call_rollback(struct client *client, struct sandbox_id id, struct snapshot_id snapshot, bool restarts,
                          json_t **operation, struct error *err)
{
    json_auto_t *body = json_pack("{sssb}", "snapshot_name", snapshot.text, "auto_restart", restarts);
    const struct sandbox_action rollback = { "POST", ":rollback", "Rolling the sandbox back", body };
    return body ? sandbox_call_act(client, id, &rollback, operation, err) : error_no_memory(err);
}

int sandbox_call_make(struct client *client, struct sandbox_id id, const struct sandbox_action *action, json_t **reply,
                      struct error *err)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s%s", id.text, action->suffix);
    struct api_request call = { .method = action->method,
                                .path = path.text,
                                .json = action->body,
                                .silence_max_ms = OPERATION_MAX_MS,
                                .doing = action->doing };
    return call_json(client, call, reply, err);
}

int sandbox_call_session(struct client *client, struct sandbox_id id, const char *route, const json_t *request,
                         struct session_id *out, struct error *err)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/%s", id.text, route);
    json_auto_t *reply = NULL;
    int r =
        call_json(client, (struct api_request){ .method = "POST", .path = path.text, .json = request }, &reply, err);
    if (r < 0)
        return r;
    if (session_id_parse(field_text(reply, json_object_get(reply, "id") ? "id" : "session_id"), out) < 0)
        return error_set(err, -EPROTO, "the server sent no session ID");
    return 0;
}

const json_t *sandbox_json_failure(const json_t *sandbox)
{
    size_t i = 0;
    json_t *condition = NULL;
    json_array_foreach (json_object_get(sandbox, "conditions"), i, condition)
        if (field_is(sandbox, "state", "failed") && field_is(condition, "condition_type", "ready"))
            return condition;
    return NULL;
}

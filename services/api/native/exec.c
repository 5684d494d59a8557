/* POST exec: a command and its whole result in one exchange, with no session. */
#include "services/api/core/exec.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/handlers.h"
#include "services/api/native/process_json.h"
#include "services/api/native/replay.h"
#include "services/api/spec/command_spec.h"

static json_t *exec_result_to_json(const struct exec_result *result)
{
    const struct member members[] = {
        { "stdout_base64", value_base64(result->stdout_bytes.data, result->stdout_bytes.size) },
        { "stderr_base64", value_base64(result->stderr_bytes.data, result->stderr_bytes.size) },
        { "output_truncated", json_boolean(result->is_truncated) },
    };
    CLEANUP(json_decrefp) json_t *object = exit_to_json(result->exit, "status");
    return json_object_update_new(object, value_object(members, ARRAY_SIZE(members))) < 0 ? NULL : TAKE(object);
}

/* From here on a duplicate only reads: the guest forgets a process in time, and would then run it again. */
static void record_start(void *request)
{
    replay_settle(request, 0, NULL);
}

int handle_exec(struct request *request, struct error *err)
{
    Guest__Command command;
    CLEANUP(buffer_clear) struct buffer input = { 0 };
    if (command_spec_parse(request->body, &request->arena, &command, err) < 0 ||
        field_base64(request->body, "stdin_base64", ROUTE_JSON_BYTES, &input, err) < 0)
        return error_kind_code(err->kind);
    command.open_stdin = input.size > 0;
    struct guest_ref guest;
    int r = request_guest(request, &guest, err);
    if (r < 0)
        return r;

    struct session_id id = claim_session_id(&request->claim, "proc_");
    const struct exec_options options = {
        .stream = id.text,
        .command = replay_has_acted(request) ? NULL : &command,
        .input = { input.data, input.size },
        .writer_id = request->claim.once,
        .started = request->claim.record ? record_start : NULL,
        .context = request,
    };
    CLEANUP(exec_result_clear) struct exec_result result = { 0 };
    r = exec_run(&guest, &options, &result, err);
    if (r == -ESRCH)
        return error_refuse(err, ERROR_CONFLICT, "the command was run, but its result is no longer in the sandbox");
    if (r < 0)
        return r;
    return request_reply(request, 200, exec_result_to_json(&result), err);
}

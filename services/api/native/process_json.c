#include "services/api/native/process_json.h"

#include "services/api/core/guest.h"
#include "services/api/json/value.h"

json_t *exit_to_json(const Guest__Exit *exit, const char *status_name)
{
    static const char *const statuses[] = {
        [GUEST__EXIT__STATUS__UNKNOWN] = "unknown",
        [GUEST__EXIT__STATUS__EXITED] = "exited",
        [GUEST__EXIT__STATUS__SIGNALED] = "signaled",
        [GUEST__EXIT__STATUS__TIMED_OUT] = "timed_out",
    };
    static const Guest__Exit unknown = { .status = GUEST__EXIT__STATUS__UNKNOWN, .code = 1 };
    if (!exit || exit->status == GUEST__EXIT__STATUS__UNKNOWN || (size_t)exit->status >= ARRAY_SIZE(statuses) ||
        exit->code > UINT8_MAX || exit->signal > UINT8_MAX)
        exit = &unknown;

    bool hit_memory = exit->limit_hit == GUEST__EXIT__LIMIT__MEMORY;
    bool hit_limit = hit_memory || exit->limit_hit == GUEST__EXIT__LIMIT__PROCESSES;
    const struct member members[] = {
        { "exit_code", value_u64(exit->code) },
        { status_name, value_text(statuses[exit->status]) },
        { exit->signal ? "signal" : NULL, value_u64(exit->signal) },
        { hit_limit ? "limit_hit" : NULL, value_text(hit_memory ? "memory" : "processes") },
    };
    return value_object(members, ARRAY_SIZE(members));
}

static json_t *argv_to_json(const Guest__Process *process)
{
    CLEANUP(json_decrefp) json_t *argv = json_array();
    for (size_t i = 0; i < process->n_argv; i++)
        if (json_array_append_new(argv, value_text(process->argv[i])) < 0)
            return NULL;
    return TAKE(argv);
}

int process_to_json(const Guest__Process *process, json_t **out, struct error *err)
{
    struct session_id id;
    if (session_id_parse(process->stream, &id) < 0)
        return guest_misbehaved(err, "a process with a malformed ID");

    const Guest__Exit *exit = process->exit;
    const struct member members[] = {
        { "process_id", value_text(id.text) },
        { "pid", value_u64(process->pid) },
        { "command", argv_to_json(process) },
        { "cwd", value_text_or_null(process->cwd) },
        { "user", value_text_or_null(process->user) },
        { "tag", json_null() },
        { "started_at", value_time((int64_t)process->started_at_ms) },
        { "retained", json_boolean(process->retained) },
        { exit ? "state" : NULL, value_text("exited") },
        { exit ? "ended_at" : NULL, value_time(exit ? (int64_t)exit->ended_at_ms : 0) },
    };
    CLEANUP(json_decrefp) json_t *object = value_object(members, ARRAY_SIZE(members));
    if (!object || (exit && json_object_update_new(object, exit_to_json(exit, "exit_status")) < 0))
        return error_no_memory(err);
    *out = TAKE(object);
    return 0;
}

int process_explain(struct error *err, int code, const char *process_id)
{
    if (code == -ESRCH)
        error_format(err, ERROR_NOT_FOUND, 0,
                     "there is no process %s: it has not been started, or ended too long ago or before a restart",
                     process_id);
    return code;
}

/* Finds, lists and steers a sandbox's processes. */
#include "services/api/e2b/envd/process.h"

#include "lib/text.h"
#include "services/api/e2b/envd/connect.h"
#include "services/api/e2b/envd/entry.h"
#include "services/api/e2b/envd/envd.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/spec/command_spec.h"

#include <signal.h>
#include <string.h>

#define LIST_PAGES_MAX 32

/* Arguments and variables, which cost far more here than on the wire. */
#define LIST_VALUES_MAX 100000

const char *const envd_variable_names[] = {
    [ENVD_SANDBOX] = "E2B_SANDBOX",
    [ENVD_SANDBOX_ID] = "E2B_SANDBOX_ID",
    [ENVD_TEMPLATE_ID] = "E2B_TEMPLATE_ID",
};

static int ask_list(struct e2b_request *request, Guest__ListProcesses *list, struct guest_answer *out,
                    struct error *err)
{
    Guest__Request call = GUEST__REQUEST__INIT;
    call.call_case = GUEST__REQUEST__CALL_LIST_PROCESSES;
    call.list_processes = list;
    int r = guest_ask(&request->guest, &call, NO_DATA, deadline_in(GUEST_CALL_MS), out, err);
    if (r == 0 && out->reply->result_case != GUEST__REPLY__RESULT_PROCESSES)
        return guest_misbehaved(err, "no list of processes");
    return r;
}

int envd_process_find(struct e2b_request *request, const json_t *message, bool may_have_ended, struct envd_process *out,
                      struct error *err)
{
    json_t *selector = NULL;
    Guest__ListProcesses list = GUEST__LIST_PROCESSES__INIT;
    if (field_object(message, "process", &selector, err) < 0 || field_require(selector, "process.pid", err) < 0 ||
        field_u32(selector, "process.pid", 1, UINT32_MAX, &list.pid, err) < 0)
        return -EINVAL;
    CLEANUP(guest_answer_clear) struct guest_answer answer = { 0 };
    int r = ask_list(request, &list, &answer, err);
    if (r < 0)
        return r;

    const Guest__Process *process = answer.reply->processes->n_processes ? answer.reply->processes->processes[0] : NULL;
    if (!process || (process->exit && !may_have_ended)) {
        error_format(err, ERROR_NOT_FOUND, 0, "process with pid %u not found", list.pid);
        return -ESRCH;
    }
    *out = (struct envd_process){ .has_terminal = process->has_terminal, .read_offset = process->read_offset };
    if (process->pid != list.pid || session_id_parse(process->stream, &out->stream) < 0)
        return guest_misbehaved(err, "something other than the process that was asked for");
    return 0;
}

int envd_terminal_parse(struct e2b_request *request, Guest__TerminalSize **out, struct error *err)
{
    json_t *terminal = NULL;
    int r = field_object(request->body, "pty", &terminal, err);
    if (r < 0 || !terminal)
        return r;
    r = field_require(terminal, "pty.size", err);
    return r < 0 ? r : command_spec_size(terminal, "pty.size", &request->arena, out, err);
}

static json_t *config_to_json(const Guest__Process *process)
{
    CLEANUP(json_decrefp) json_t *arguments = json_array();
    for (size_t i = 1; i < process->n_argv; i++)
        if (json_array_append_new(arguments, value_text(process->argv[i])) < 0)
            return NULL;
    CLEANUP(json_decrefp) json_t *variables = envd_variables_to_json(process->env, process->n_env);
    for (size_t i = 0; i < ENVD_VARIABLE_COUNT; i++)
        (void)json_object_del(variables, envd_variable_names[i]);
    return json_pack("{so sO sO so}", "cmd", value_text(process->n_argv ? process->argv[0] : ""), "args", arguments,
                     "envs", variables, "cwd", value_text(process->cwd));
}

static int refuse_list(struct error *err)
{
    return error_refuse(err, ERROR_QUOTA, "the sandbox's commands are too many, or too long, for one list");
}

int envd_process_list(struct e2b_request *request, struct error *err)
{
    CLEANUP(json_decrefp) json_t *found = json_array();
    struct session_id after = { 0 };
    Guest__ListProcesses list = GUEST__LIST_PROCESSES__INIT;
    list.after = after.text;
    for (size_t pages = 0, values = 0; pages < LIST_PAGES_MAX; pages++) {
        CLEANUP(guest_answer_clear) struct guest_answer answer = { 0 };
        int r = ask_list(request, &list, &answer, err);
        if (r < 0)
            return r;
        const Guest__Processes *page = answer.reply->processes;
        for (size_t i = 0; i < page->n_processes; i++) {
            const Guest__Process *process = page->processes[i];
            if (strcmp(process->stream, after.text) <= 0 || session_id_parse(process->stream, &after) < 0)
                return guest_misbehaved(err, "a list of processes that is out of order");
            values += 1 + process->n_argv + process->n_env;
            if (values > LIST_VALUES_MAX)
                return refuse_list(err);
            if (json_array_append_new(
                    found, json_pack("{so so}", "pid", value_u64(process->pid), "config", config_to_json(process))) < 0)
                return error_no_memory(err);
        }
        if (!page->more)
            return e2b_reply(request, 200, json_pack("{sO}", "processes", found), err);
    }
    return refuse_list(err);
}

/* Fills `process`, which the call points to, and makes the call. */
static int steer(struct e2b_request *request, struct envd_process *process, Guest__Request *call, struct error *err)
{
    call->once = request->claim.once;
    int r = envd_process_find(request, request->body, false, process, err);
    if (r == 0)
        r = guest_ask(&request->guest, call, NO_DATA, deadline_in(GUEST_CALL_MS), NULL, err);
    /* It has exited meanwhile. */
    if (r == -EEXIST) {
        err->kind = ERROR_NOT_FOUND;
        return -ESRCH;
    }
    return r < 0 ? r : connect_reply_empty(request->http, err);
}

int envd_process_signal(struct e2b_request *request, struct error *err)
{
    static const char *const names[] = { "SIGNAL_SIGTERM", "SIGNAL_SIGKILL", NULL };
    unsigned kills = 0;
    if (field_require(request->body, "signal", err) < 0 ||
        field_choice(request->body, "signal", names, &kills, err) < 0)
        return -EINVAL;

    struct envd_process process;
    Guest__Signal signal = GUEST__SIGNAL__INIT;
    signal.stream = process.stream.text;
    signal.signal = kills ? SIGKILL : SIGTERM;
    Guest__Request call = GUEST__REQUEST__INIT;
    call.call_case = GUEST__REQUEST__CALL_SIGNAL;
    call.signal = &signal;
    return steer(request, &process, &call, err);
}

int envd_process_resize(struct e2b_request *request, struct error *err)
{
    struct envd_process process;
    Guest__Resize resize = GUEST__RESIZE__INIT;
    resize.stream = process.stream.text;
    if (field_require(request->body, "pty", err) < 0 || envd_terminal_parse(request, &resize.size, err) < 0)
        return error_kind_code(err->kind);

    Guest__Request call = GUEST__REQUEST__INIT;
    call.call_case = GUEST__REQUEST__CALL_RESIZE;
    call.resize = &resize;
    return steer(request, &process, &call, err);
}

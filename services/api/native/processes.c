/* Lists, reads and signals a sandbox's processes. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/json/field.h"
#include "services/api/native/handlers.h"
#include "services/api/native/page.h"
#include "services/api/native/process_json.h"

#include <signal.h>
#include <string.h>

#define SIGNAL_MAX 64

static int reply_processes(struct request *request, const struct page *page, const Guest__Processes *found,
                           struct error *err)
{
    if (found->n_processes > page->limit || (found->more && found->n_processes == 0))
        return guest_misbehaved(err, "a list of processes of the wrong length");

    CLEANUP(json_decrefp) json_t *data = json_array();
    struct page_position last = page->after;
    for (size_t i = 0; i < found->n_processes; i++) {
        /* Or a client that follows the cursors would never finish. */
        if (strcmp(found->processes[i]->stream, last.id) <= 0)
            return guest_misbehaved(err, "a list of processes that is out of order");
        json_t *process = NULL;
        int r = process_to_json(found->processes[i], &process, err);
        if (r < 0)
            return r;
        if (json_array_append_new(data, process) < 0)
            return error_no_memory(err);
        (void)text_copy(last.id, sizeof(last.id), found->processes[i]->stream);
    }
    return page_reply(request, page, TAKE(data), found->more ? &last : NULL, err);
}

int handle_process_list(struct request *request, struct error *err)
{
    struct page page;
    int r = page_parse(request, "processes", &page, err);
    if (r < 0)
        return r;
    const char *state = http_query(request->http, "state");
    if (state && strcmp(state, "running") != 0 && strcmp(state, "all") != 0)
        return field_refuse(err, "state", "must be running or all");
    struct guest_ref guest;
    r = request_guest(request, &guest, err);
    if (r < 0)
        return r;

    Guest__ListProcesses list = GUEST__LIST_PROCESSES__INIT;
    list.after = page.after.id;
    list.limit = page.limit;
    list.include_exited = state && strcmp(state, "all") == 0;
    Guest__Request call = GUEST__REQUEST__INIT;
    call.call_case = GUEST__REQUEST__CALL_LIST_PROCESSES;
    call.list_processes = &list;
    CLEANUP(guest_answer_clear) struct guest_answer answer = { 0 };
    r = guest_ask(&guest, &call, NO_DATA, deadline_in(GUEST_CALL_MS), &answer, err);
    if (r < 0)
        return r;
    if (answer.reply->result_case != GUEST__REPLY__RESULT_PROCESSES)
        return guest_misbehaved(err, "no list of processes");
    return reply_processes(request, &page, answer.reply->processes, err);
}

/* Fills `id`, which the call points to, from the path, and makes the call. */
static int ask_about_process(struct request *request, struct session_id *id, const Guest__Request *call,
                             struct guest_answer *out, struct error *err)
{
    struct guest_ref guest;
    int r = request_process(request, &guest, id, err);
    if (r < 0)
        return r;
    return process_explain(err, guest_ask(&guest, call, NO_DATA, deadline_in(GUEST_CALL_MS), out, err), id->text);
}

int handle_process_get(struct request *request, struct error *err)
{
    struct session_id id;
    Guest__StreamRef stream = GUEST__STREAM_REF__INIT;
    stream.stream = id.text;
    Guest__Request call = GUEST__REQUEST__INIT;
    call.call_case = GUEST__REQUEST__CALL_GET_PROCESS;
    call.get_process = &stream;
    CLEANUP(guest_answer_clear) struct guest_answer answer = { 0 };
    int r = ask_about_process(request, &id, &call, &answer, err);
    if (r < 0)
        return r;
    if (answer.reply->result_case != GUEST__REPLY__RESULT_PROCESS ||
        strcmp(answer.reply->process->stream, id.text) != 0)
        return guest_misbehaved(err, "something other than the process that was asked for");

    json_t *process = NULL;
    r = process_to_json(answer.reply->process, &process, err);
    return r < 0 ? r : request_reply(request, 200, process, err);
}

static int send_signal(struct request *request, uint32_t number, struct error *err)
{
    struct session_id id;
    Guest__Signal signal = GUEST__SIGNAL__INIT;
    signal.stream = id.text;
    signal.signal = number;
    Guest__Request call = GUEST__REQUEST__INIT;
    call.once = request->claim.once;
    call.call_case = GUEST__REQUEST__CALL_SIGNAL;
    call.signal = &signal;
    int r = ask_about_process(request, &id, &call, NULL, err);
    return r < 0 ? r : request_reply_ok(request, err);
}

int handle_process_signal(struct request *request, struct error *err)
{
    uint32_t number = 0;
    if (field_require(request->body, "signal", err) < 0 ||
        field_u32(request->body, "signal", 1, SIGNAL_MAX, &number, err) < 0)
        return -EINVAL;
    return send_signal(request, number, err);
}

int handle_process_kill(struct request *request, struct error *err)
{
    return send_signal(request, SIGKILL, err);
}

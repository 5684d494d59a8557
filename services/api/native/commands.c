/* POST commands: a process session, started now or by its first attach, which the reply itself may be. */
#include "services/api/http/sse.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/events.h"
#include "services/api/native/grant.h"
#include "services/api/native/handlers.h"
#include "services/api/native/replay.h"
#include "services/api/spec/command_spec.h"

static json_t *command_to_json(const struct session_grant *grant)
{
    const Bus__Session *session = grant->session;
    const struct member members[] = {
        { "session_id", value_text(session->id) },
        { "process_id", value_text(session->id) },
        { "sandbox_id", value_text(grant->guest.sandbox.id.text) },
        { "state", value_text(session_state_word(session->state)) },
        { "attach", json_incref(grant->attach) },
        { "created_at", value_time((int64_t)session->created_at_ms) },
        { "updated_at", value_time((int64_t)session->updated_at_ms) },
        { "expires_at", value_time((int64_t)session->expires_at_ms) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

static int reply_with_stream(struct request *request, const struct session_grant *grant, bool has_started,
                             struct feed_options options, struct error *err)
{
    CLEANUP(json_decrefp) json_t *command = command_to_json(grant);
    if (!command)
        return error_no_memory(err);
    replay_settle(request, 201, command);
    options.process_id = grant->session->id;
    options.session = has_started ? NULL : grant->session;
    return events_reply(request, 201, &grant->guest, &options, command, err);
}

int handle_command_create(struct request *request, struct error *err)
{
    Guest__Command command;
    bool starts = false, streams = sse_is_wanted(request->http);
    struct feed_options resume = { 0 };
    if (command_spec_parse(request->body, &request->arena, &command, err) < 0 ||
        field_flag(request->body, "start", &starts, err) < 0 ||
        (streams && events_parse_resume(request, &resume, err) < 0))
        return error_kind_code(err->kind);
    if (streams && command.pty && !starts)
        return events_refuse_pty(err);

    Bus__Session wanted = BUS__SESSION__INIT;
    wanted.kind = BUS__SESSION__KIND__PROCESS;
    wanted.state = starts ? BUS__SESSION__STATE__OPEN : BUS__SESSION__STATE__PENDING;
    wanted.command = &command;
    int r = replay_stake(request, &wanted.base, err);
    if (r < 0)
        return r;
    CLEANUP(session_grant_clear) struct session_grant grant = { 0 };
    r = session_grant_open(request, &wanted, &grant, err);
    if (r == 0 && starts)
        r = session_grant_start(request, &grant, &command, err);
    if (r < 0)
        return r;
    if (streams)
        return reply_with_stream(request, &grant, starts, resume, err);
    return request_reply(request, 201, command_to_json(&grant), err);
}

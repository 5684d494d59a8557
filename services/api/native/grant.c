#include "services/api/native/grant.h"

#include "services/api/json/value.h"
#include "services/api/native/replay.h"

static const struct session_form {
    const char *id_prefix;
    const char *endpoint;
    bool has_events;
    bool takes_first_frame;
} forms[] = {
    [BUS__SESSION__KIND__PROCESS] = { "proc_", "attach", .has_events = true, .takes_first_frame = true },
    [BUS__SESSION__KIND__TERMINAL] = { "term_", "attach", .takes_first_frame = true },
    [BUS__SESSION__KIND__FILE_WATCH] = { "watch_", "attach", .has_events = true, .takes_first_frame = true },
    [BUS__SESSION__KIND__PORT] = { "port_", "proxy" },
};

static json_t *attach_to_json(const struct session_form *form, const Bus__Session *session,
                              const struct session_token *token)
{
    const struct member members[] = {
        { "url", json_sprintf("/v1/sessions/%s/%s", session->id, form->endpoint) },
        { "events_url", form->has_events ? json_sprintf("/v1/sessions/%s/events", session->id) : json_null() },
        { "token", value_text(token->text) },
        { "expires_at", value_time((int64_t)session->token_expires_at_ms) },
        { "token_transport", json_pack("[s* s s]", form->takes_first_frame ? "first_frame" : NULL,
                                       "sec_websocket_protocol", "authorization_header") },
    };
    return value_object(members, ARRAY_SIZE(members));
}

int session_grant_open(struct request *request, const Bus__Session *wanted, struct session_grant *out,
                       struct error *err)
{
    int r = request_guest(request, &out->guest, err);
    if (r < 0)
        return r;

    const struct session_form *form = &forms[wanted->kind];
    out->guest.session = claim_session_id(&request->claim, form->id_prefix);
    Bus__Session session = *wanted;
    session.id = out->guest.session.text;
    struct session_token token = session_token_new();
    r = session_open(&out->guest.sandbox, &session, &token, &out->session, err);
    if (r < 0)
        return r;
    out->attach = attach_to_json(form, out->session, &token);
    return out->attach ? 0 : error_no_memory(err);
}

int session_grant_start(struct request *request, struct session_grant *grant, const Guest__Command *command,
                        struct error *err)
{
    /* The guest forgets a process in time, and would then run it again. */
    if (replay_has_acted(request))
        return 0;

    Guest__Spawn spawn = GUEST__SPAWN__INIT;
    spawn.stream = grant->guest.session.text;
    spawn.command = (Guest__Command *)command;
    Guest__Request call = GUEST__REQUEST__INIT;
    call.call_case = GUEST__REQUEST__CALL_SPAWN;
    call.spawn = &spawn;
    /* The session is open already, so its process starts even if the client leaves. */
    int client_fd = take_fd(&grant->guest.client_fd);
    int r = guest_ask(&grant->guest, &call, NO_DATA, deadline_in(GUEST_CALL_MS), NULL, err);
    grant->guest.client_fd = client_fd;
    if (r == -EINVAL)
        session_tell_closed(&grant->guest.sandbox, grant->guest.session);
    return r;
}

void session_grant_clear(struct session_grant *grant)
{
    message_free(TAKE(grant->session));
    json_decref(TAKE(grant->attach));
}

const char *session_state_word(Bus__Session__State state)
{
    static const char *const words[] = {
        [BUS__SESSION__STATE__PENDING] = "pending",
        [BUS__SESSION__STATE__OPEN] = "open",
        [BUS__SESSION__STATE__CLOSED] = "closed",
        [BUS__SESSION__STATE__REVOKED] = "revoked",
    };
    return (size_t)state < ARRAY_SIZE(words) ? words[state] : "failed";
}

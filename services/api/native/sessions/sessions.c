#include "services/api/native/sessions/sessions.h"

#include "lib/text.h"
#include "services/api/core/worker.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/files/path.h"
#include "services/api/native/grant.h"
#include "services/api/native/page.h"
#include "services/api/spec/command_spec.h"

#include <string.h>

#define TERMINAL_DEFAULT_COLS 80
#define TERMINAL_DEFAULT_ROWS 24

static const char *const kind_words[] = {
    [BUS__SESSION__KIND__PROCESS] = "process",
    [BUS__SESSION__KIND__TERMINAL] = "terminal",
    [BUS__SESSION__KIND__FILE_WATCH] = "file_watch",
    [BUS__SESSION__KIND__PORT] = "port",
    /* SPACE has these too. Berth makes none, so their list is empty. */
    "protocol",
};

/* `attach` may be NULL. */
static json_t *session_to_json(const Bus__Session *session, json_t *attach)
{
    const char *kind = (size_t)session->kind < ARRAY_SIZE(kind_words) ? kind_words[session->kind] : NULL;
    bool is_port = session->kind == BUS__SESSION__KIND__PORT;
    const char *protocol = session->is_http ? "http" : "tcp";
    const struct member members[] = {
        { "id", value_text(session->id) },
        { "sandbox_id", value_text(session->sandbox_id) },
        { "kind", json_string(kind) },
        { "state", value_text(session_state_word(session->state)) },
        { "reconnect_count", value_u64(session->reconnect_count) },
        { "last_reconnect_reason", json_null() },
        { "scopes", json_pack("[s+]", kind, ":connect") },
        { "target_port", is_port ? value_u64(session->port) : json_null() },
        { "target_protocol", is_port ? value_text(protocol) : json_null() },
        { "target_path", value_text_or_null(session->path) },
        { "attach", attach ? json_incref(attach) : json_null() },
        { "created_at", value_time((int64_t)session->created_at_ms) },
        { "updated_at", value_time((int64_t)session->updated_at_ms) },
        { "expires_at", value_time((int64_t)session->expires_at_ms) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

/* A session that is wanted OPEN has its command started. */
static int create(struct request *request, const Bus__Session *wanted, struct error *err)
{
    CLEANUP(session_grant_clear) struct session_grant grant = { 0 };
    int r = session_grant_open(request, wanted, &grant, err);
    if (r >= 0 && wanted->state == BUS__SESSION__STATE__OPEN)
        r = session_grant_start(request, &grant, wanted->command, err);
    if (r < 0)
        return r;
    return request_reply(request, 201, session_to_json(grant.session, grant.attach), err);
}

int handle_process_session_create(struct request *request, struct error *err)
{
    Guest__Command command = GUEST__COMMAND__INIT;
    bool starts = false;
    int r = command_spec_parse(request->body, &request->arena, &command, err);
    if (r >= 0)
        r = field_flag(request->body, "start", &starts, err);
    if (r < 0)
        return r;

    Bus__Session wanted = BUS__SESSION__INIT;
    wanted.state = starts ? BUS__SESSION__STATE__OPEN : BUS__SESSION__STATE__PENDING;
    wanted.command = &command;
    return create(request, &wanted, err);
}

int handle_terminal_session_create(struct request *request, struct error *err)
{
    Guest__TerminalSize size = GUEST__TERMINAL_SIZE__INIT;
    size.cols = TERMINAL_DEFAULT_COLS;
    size.rows = TERMINAL_DEFAULT_ROWS;
    const char *shell = "/bin/sh";
    Guest__Command command = GUEST__COMMAND__INIT;
    command.argv = &shell;
    command.n_argv = 1;
    command.pty = &size;
    command.open_stdin = true;
    command.is_shell = true;

    int r = command_spec_argv(request->body, &request->arena, &command, err);
    if (r >= 0)
        r = field_text(request->body, "cwd", COMMAND_CWD_MAX_BYTES, &command.cwd, err);
    if (r >= 0)
        r = command_spec_env(request->body, &request->arena, &command.n_env, &command.env, err);
    if (r >= 0)
        r = path_user_field(request->body, &command.user, err);
    if (r >= 0)
        r = command_spec_size(request->body, "size", &request->arena, &command.pty, err);
    if (r < 0)
        return r;

    Bus__Session wanted = BUS__SESSION__INIT;
    wanted.kind = BUS__SESSION__KIND__TERMINAL;
    wanted.command = &command;
    return create(request, &wanted, err);
}

int handle_watch_session_create(struct request *request, struct error *err)
{
    Bus__Session wanted = BUS__SESSION__INIT;
    wanted.kind = BUS__SESSION__KIND__FILE_WATCH;
    bool recursive = false;
    int r = path_field(request->body, "path", &wanted.path, err);
    if (r >= 0)
        r = field_flag(request->body, "recursive", &recursive, err);
    if (r < 0)
        return r;
    wanted.recursive = recursive;
    return create(request, &wanted, err);
}

int handle_port_session_create(struct request *request, struct error *err)
{
    static const char *const protocols[] = { "http", "tcp", NULL };

    Bus__Session wanted = BUS__SESSION__INIT;
    wanted.kind = BUS__SESSION__KIND__PORT;
    unsigned protocol = 0;
    int r = field_require(request->body, "port", err);
    if (r >= 0)
        r = field_u32(request->body, "port", 1, UINT16_MAX, &wanted.port, err);
    if (r >= 0)
        r = field_require(request->body, "protocol", err);
    if (r >= 0)
        r = field_choice(request->body, "protocol", protocols, &protocol, err);
    if (r < 0)
        return r;
    wanted.is_http = protocol == 0;
    return create(request, &wanted, err);
}

static int parse_kind(const char *word, Bus__Session__Kind *out, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(kind_words); i++) {
        if (strcmp(word, kind_words[i]) == 0) {
            *out = (Bus__Session__Kind)i;
            return 0;
        }
    }
    return field_refuse(err, "kind", "must be process, terminal, file_watch, port or protocol");
}

static int reply_page(struct request *request, const struct page *page, const Bus__Sessions *found, struct error *err)
{
    json_auto_t *data = json_array();
    struct page_position last = { 0 };
    for (size_t i = 0; i < found->n_sessions; i++) {
        if (json_array_append_new(data, session_to_json(found->sessions[i], NULL)) < 0)
            return error_no_memory(err);
        last.number = found->sessions[i]->created_at_ms;
        text_copy(last.id, sizeof(last.id), found->sessions[i]->id);
    }
    return page_reply(request, page, TAKE(data), found->more ? &last : NULL, err);
}

int handle_session_list(struct request *request, struct error *err)
{
    const char *kind_word = http_query(request->http, "kind");
    Bus__Session__Kind kind = BUS__SESSION__KIND__PROCESS;
    struct page page;
    struct sandbox_ref sandbox;
    int r = page_parse(request, "sessions", &page, err);
    if (r >= 0 && kind_word)
        r = parse_kind(kind_word, &kind, err);
    if (r >= 0)
        r = request_sandbox(request, &sandbox, err);
    if (r < 0)
        return r;

    Bus__SessionListRequest query = BUS__SESSION_LIST_REQUEST__INIT;
    query.kinds = &kind;
    query.n_kinds = kind_word ? 1 : 0;
    query.before_created_at_ms = page.after.number;
    query.before_id = page.after.id;
    query.limit = page.limit;
    CLEANUP(message_freep) Bus__Sessions *found = NULL;
    r = worker_call(&sandbox, "session_list", &query.base, &bus__sessions__descriptor, &found,
                    deadline_in(CORE_CALL_MS), err);
    if (r < 0)
        return r;
    return reply_page(request, &page, found, err);
}

static int reply_asked(struct request *request, const char *method, struct error *err)
{
    struct session_id id;
    struct sandbox_ref sandbox;
    CLEANUP(message_freep) Bus__Session *session = NULL;
    int r = request_session_id(request, "session_id", &id, err);
    if (r >= 0)
        r = request_sandbox(request, &sandbox, err);
    if (r >= 0)
        r = session_ask(&sandbox, method, id, &session, err);
    if (r < 0)
        return r;
    return request_reply(request, 200, session_to_json(session, NULL), err);
}

int handle_session_get(struct request *request, struct error *err)
{
    return reply_asked(request, "session_get", err);
}

int handle_session_revoke(struct request *request, struct error *err)
{
    return reply_asked(request, "session_revoke", err);
}

#include "services/api/e2b/failure.h"

#include "lib/text.h"
#include "services/api/e2b/envd/connect.h"
#include "services/api/http/status.h"
#include "services/api/json/value.h"

#include <string.h>

/* The SDKs compare these two texts. */
#define SANDBOX_GONE "The sandbox was not found"
#define PORT_CLOSED "The sandbox is running but port is not open"

#define CODE_KEY "connect_code"

static const struct connect_form {
    const char *code;
    unsigned status;
} connect_forms[ERROR_KIND_COUNT] = {
    [ERROR_INTERNAL] = { "internal", 500 },
    [ERROR_INVALID] = { "invalid_argument", 400 },
    [ERROR_UNAUTHORIZED] = { "unauthenticated", 401 },
    [ERROR_FORBIDDEN] = { "permission_denied", 403 },
    [ERROR_NOT_FOUND] = { "not_found", 404 },
    [ERROR_CONFLICT] = { "aborted", 409 },
    [ERROR_IDEMPOTENCY] = { "aborted", 409 },
    [ERROR_PRECONDITION] = { "failed_precondition", 400 },
    [ERROR_QUOTA] = { "resource_exhausted", 429 },
    [ERROR_RATE] = { "resource_exhausted", 429 },
    [ERROR_CAPACITY] = { "resource_exhausted", 429 },
    [ERROR_UNAVAILABLE] = { "unavailable", 503 },
    [ERROR_TIMEOUT] = { "deadline_exceeded", 504 },
    [ERROR_MOVED] = { "unavailable", 503 },
    [ERROR_WRONG_SHAPE] = { "invalid_argument", 400 },
    [ERROR_TOO_LARGE] = { "invalid_argument", 400 },
};

int e2b_refuse_unsupported(struct error *err, const char *what)
{
    return failure_set_status(err, error_refuse(err, ERROR_INVALID, "%s: not supported by Berth", what), 501);
}

int e2b_refuse_closed_port(struct error *err)
{
    return failure_set_status(err, error_refuse(err, ERROR_UNAVAILABLE, PORT_CLOSED), 502);
}

int e2b_failure_set_code(struct error *err, int code, const char *connect_code)
{
    error_add_detail(err, CODE_KEY, connect_code);
    return error_negative(code);
}

int e2b_failure_explain(struct error *err, int code)
{
    if (code == -ESRCH)
        error_add_detail(err, "resource", "stream");
    return code;
}

static bool is_about(const struct error *err, const char *resource)
{
    const char *given = error_get_detail(err, "resource");
    return given && strcmp(given, resource) == 0;
}

/* Killed, expired or paused: E2B does not tell them apart. */
static bool is_sandbox_gone(const struct error *err)
{
    return failure_has_reason(err, "sandbox_not_running") ||
           (err->kind == ERROR_NOT_FOUND && !error_get_detail(err, "resource"));
}

static struct connect_form connect_form_of(const struct error *err)
{
    if (is_about(err, "user"))
        return connect_forms[ERROR_UNAUTHORIZED];
    if (is_about(err, "route"))
        return (struct connect_form){ "unimplemented", 501 };
    struct connect_form form = connect_forms[(unsigned)err->kind < ERROR_KIND_COUNT ? err->kind : ERROR_INTERNAL];
    const char *chosen = error_get_detail(err, CODE_KEY);
    return (struct connect_form){ chosen ? chosen : form.code, form.status };
}

json_t *e2b_failure_to_connect_json(const struct error *err)
{
    if (is_sandbox_gone(err))
        return json_pack("{ss ss}", "code", "unavailable", "message", SANDBOX_GONE);
    return json_pack("{ss so}", "code", connect_form_of(err).code, "message", value_text(err->message));
}

static unsigned status_of(const struct error *err)
{
    if (is_about(err, "user"))
        return 401;
    if (is_about(err, "disk"))
        return 507;
    unsigned status = failure_status(err);
    return status == 412 || status == 422 ? 400 : status;
}

static json_t *plain_json(unsigned status, const char *message)
{
    return json_pack("{si so}", "code", (int)status, "message", value_text(message));
}

int e2b_failure_reply_control(struct e2b_request *request, const struct error *cause, struct error *err)
{
    const char *state = error_get_detail(cause, "state");
    unsigned status = state && strcmp(state, "deleting") == 0 ? 404 : status_of(cause);
    int r = e2b_reply(request, status, plain_json(status, cause->message), err);
    if (r < 0 || (status != 429 && status != 503))
        return r;

    /* The SDKs repeat even a create, and one that has timed out may yet succeed. */
    if (cause->kind == ERROR_TIMEOUT || failure_retry_seconds(cause) == 0)
        return http_add_header(request->http, "Should-Retry", "false", err);
    char seconds[16];
    (void)text_format(seconds, sizeof(seconds), "%u", failure_retry_seconds(cause));
    return http_add_header(request->http, "Retry-After", seconds, err);
}

static int reply_unreachable(struct e2b_request *request, const char *message, bool names_port, struct error *err)
{
    return e2b_reply(request, 502,
                     json_pack("{si so ss so*}", "code", 502, "message", value_text(message), "sandboxId",
                               e2b_id_of(request->address.sandbox.text).text, "port",
                               names_port ? value_u64(request->address.port) : NULL),
                     err);
}

int e2b_failure_reply_sandbox(struct e2b_request *request, const struct error *cause, struct error *err)
{
    if (is_sandbox_gone(cause))
        return reply_unreachable(request, SANDBOX_GONE, false, err);
    if (status_of(cause) == 502)
        return reply_unreachable(request, cause->message, true, err);
    if (request->address.port != E2B_ENVD_PORT || !connect_is_call(request->http))
        return e2b_reply(request, status_of(cause), plain_json(status_of(cause), cause->message), err);
    if (!connect_is_stream(request->http))
        return e2b_reply(request, connect_form_of(cause).status, e2b_failure_to_connect_json(cause), err);

    CLEANUP(buffer_clear) struct buffer frames = { 0 };
    if (connect_append_end(&frames, cause) < 0)
        return error_no_memory(err);
    return http_reply(request->http, 200, CONNECT_STREAM_TYPE, frames.data, frames.size, err);
}

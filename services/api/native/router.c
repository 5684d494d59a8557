#include "services/api/native/router.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/api/core/keyring.h"
#include "services/api/http/json_text.h"
#include "services/api/native/failure.h"
#include "services/api/native/replay.h"

#include <string.h>
#include <strings.h>

struct routed_request {
    struct request request;
    struct buffer text; /* The JSON body, while it arrives. */
};

static void free_request(void *context)
{
    struct routed_request *routed = context;
    buffer_clear(&routed->text);
    json_decref(routed->request.body);
    claim_clear(&routed->request.claim);
    arena_clear(&routed->request.arena);
    free(routed);
}

static bool is_data_plane(const struct request *request)
{
    if (request->match.route)
        return request->match.route->auth == AUTH_SESSION;
    return text_after(route_plain_path(http_path(request->http)), "/v1/sessions/") != NULL;
}

/* "Not running" says which call would help. */
static void add_wake_detail(struct request *request, struct error *err)
{
    const char *state = error_get_detail(err, "state");
    struct sandbox_id id;
    if (!failure_has_reason(err, "sandbox_not_running") || !state || strcmp(state, "failed") == 0 ||
        strcmp(state, "deleting") == 0 || sandbox_id_parse(request_param(request, "sandbox_id"), &id) < 0)
        return;
    char call[sizeof(err->details[0].value)];
    (void)text_format(call, sizeof(call), "POST /v1/sandboxes/%s:%s", id.text,
                      text_after(state, "stop") ? "start" : "wake");
    error_add_detail(err, "wake", call);
}

static int send_error(struct request *request, const struct error *cause, struct error *err)
{
    json_t *body = is_data_plane(request) ? json_pack("{so}", "error", failure_to_data_json(cause))
                                          : failure_to_control_json(cause, http_request_id(request->http));
    int r = request_reply(request, failure_status(cause), body, err);
    if (r < 0)
        return r;
    if (request->match.allowed[0] && failure_status(cause) == 405)
        return http_add_header(request->http, "Allow", request->match.allowed, err);
    if (cause->kind == ERROR_UNAUTHORIZED)
        return http_add_header(request->http, "WWW-Authenticate", "Bearer", err);
    if (failure_retry_seconds(cause) == 0)
        return 0;
    char seconds[16];
    (void)text_format(seconds, sizeof(seconds), "%u", failure_retry_seconds(cause));
    return http_add_header(request->http, "Retry-After", seconds, err);
}

static void reply_error(void *context, struct error *cause)
{
    struct request *request = context;
    unsigned status = failure_status(cause);
    log_write(status >= 500 ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "%.16s %.256s: %u %s", http_method(request->http),
              http_path(request->http), status, cause->message);
    add_wake_detail(request, cause);

    struct error err = { 0 };
    if (send_error(request, cause, &err) < 0)
        log_error("cannot send the error: %s", err.message);
}

static int check_json_size(const struct request *request, uint64_t size_bytes, struct error *err)
{
    size_t max_bytes = request->match.route->json_max_bytes;
    if (size_bytes > max_bytes)
        return error_refuse(err, ERROR_TOO_LARGE, "the body is larger than this route's %zu bytes", max_bytes);
    return 0;
}

static int check_json_type(const struct request *request, struct error *err)
{
    static const char json[] = "application/json";
    const char *type = http_header(request->http, "Content-Type");
    if (type && strcspn(type, "; \t") == strlen(json) && strncasecmp(type, json, strlen(json)) == 0)
        return 0;
    return failure_set_status(err, error_refuse(err, ERROR_INVALID, "the body must have Content-Type: %s", json), 415);
}

static int take_json(void *context, struct span bytes, struct error *err)
{
    struct routed_request *routed = context;
    int r = routed->text.size == 0 ? check_json_type(&routed->request, err) : 0;
    if (r < 0)
        return r;
    r = check_json_size(&routed->request, routed->text.size + bytes.size, err);
    if (r < 0)
        return r;
    return buffer_append(&routed->text, bytes.data, bytes.size) < 0 ? error_no_memory(err) : 0;
}

static int finish_json(void *context, struct error *err)
{
    struct routed_request *routed = context;
    struct span text = { routed->text.data, routed->text.size };
    int r =
        json_text_parse(text.size > 0 ? text : (struct span){ (const uint8_t *)"{}", 2 }, &routed->request.body, err);
    buffer_clear(&routed->text);
    return r < 0 ? r : replay_dispatch(&routed->request, err);
}

static int authenticate(struct request *request, struct error *err)
{
    static const enum role needed[] = { [AUTH_TENANT] = ROLE_MEMBER,
                                        [AUTH_VIEWER] = ROLE_VIEWER,
                                        [AUTH_ADMIN] = ROLE_ADMIN,
                                        [AUTH_OPERATOR] = ROLE_OPERATOR };
    enum route_auth auth = request->match.route->auth;
    if (auth == AUTH_NONE || auth == AUTH_SESSION)
        return 0;
    struct identity identity = { 0 };
    int r = keyring_admit(request->core, request_bearer(request), needed[auth], &identity, err);
    request->tenant = identity.tenant;
    request->role = identity.role;
    return r;
}

static int admit(struct request *request, struct error *err)
{
    int r = route_find(http_method(request->http), http_path(request->http), &request->match, err);
    /* A proxied request and its reply are the guest's business. */
    bool is_proxied = r == 0 && strcmp(request->match.route->method, "*") == 0;
    if (!is_proxied)
        http_show_request_id(request->http);
    if (r < 0 || (r = authenticate(request, err)) < 0)
        return r;
    if (!is_proxied && http_query_has_nul(request->http))
        return error_refuse(err, ERROR_INVALID, "the query holds a NUL");
    return 0;
}

int router_handle(void *core, struct http_exchange *http, struct error *err)
{
    static const struct http_receiver json_receiver = { take_json, finish_json, .is_gathered = true };

    struct routed_request *routed = malloc(sizeof(*routed));
    if (!routed)
        return error_no_memory(err);
    *routed = (struct routed_request){ .request = { .http = http, .core = core } };
    struct request *request = &routed->request;
    http_defer(http, free_request, routed);
    http_on_error(http, reply_error, request);
    claim_init(&request->claim);

    int r = admit(request, err);
    if (r < 0)
        return r;
    if (request->match.route->json_max_bytes == 0)
        return replay_dispatch(request, err);

    uint64_t size_bytes = http_body_size(http);
    r = size_bytes == HTTP_SIZE_UNKNOWN ? 0 : check_json_size(request, size_bytes, err);
    if (r == 0)
        http_receive(http, &json_receiver, routed);
    return r;
}

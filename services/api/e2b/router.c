#include "services/api/e2b/router.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/api/core/directory.h"
#include "services/api/core/keyring.h"
#include "services/api/e2b/envd/admission.h"
#include "services/api/e2b/envd/connect.h"
#include "services/api/e2b/failure.h"
#include "services/api/e2b/ports.h"
#include "services/api/e2b/route.h"
#include "services/api/http/json_text.h"
#include "services/api/http/status.h"
#include "services/api/json/field.h"

#include <string.h>

#define ID_HEADER "E2b-Sandbox-Id"
#define PORT_HEADER "E2b-Sandbox-Port"
#define CONTROL_JSON_MAX_BYTES ((size_t)2 * 1024 * 1024)

struct routed_request {
    struct e2b_request request;
    const struct e2b_route *route;
    bool is_for_sandbox;
    struct buffer text; /* The JSON body, while it arrives. */
};

static void free_request(void *context)
{
    struct routed_request *routed = context;
    buffer_clear(&routed->text);
    json_decref(routed->request.body);
    message_free(routed->request.record);
    claim_clear(&routed->request.claim);
    arena_clear(&routed->request.arena);
    free(routed);
}

static void reply_error(void *context, struct error *cause)
{
    struct routed_request *routed = context;
    struct e2b_request *request = &routed->request;
    unsigned status = failure_status(cause);
    log_write(status == 500 || status == 503 ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "e2b: %.16s %.256s: %u %s",
              http_method(request->http), http_path(request->http), status, cause->message);

    struct error err = { 0 };
    if ((routed->is_for_sandbox ? e2b_failure_reply_sandbox : e2b_failure_reply_control)(request, cause, &err) < 0)
        log_error("e2b: cannot send the error: %s", err.message);
}

static int dispatch(struct routed_request *routed, struct error *err)
{
    return e2b_failure_explain(err, routed->route->handle(&routed->request, err));
}

static int check_json_size(const struct routed_request *routed, uint64_t size_bytes, struct error *err)
{
    size_t max_bytes = routed->is_for_sandbox ? CONNECT_MESSAGE_MAX_BYTES : CONTROL_JSON_MAX_BYTES;
    if (size_bytes > max_bytes)
        return error_refuse(err, ERROR_TOO_LARGE, "the body is larger than this route's %zu bytes", max_bytes);
    return 0;
}

static int take_json(void *context, struct span bytes, struct error *err)
{
    struct routed_request *routed = context;
    int r = check_json_size(routed, routed->text.size + bytes.size, err);
    if (r < 0)
        return r;
    return buffer_append(&routed->text, bytes.data, bytes.size) < 0 ? error_no_memory(err) : 0;
}

static int parse_frame(struct span text, json_t **out, struct error *err)
{
    struct reader frames = reader_of(text.data, text.size);
    int r = connect_frame_read(&frames, out, err);
    if (r == -EAGAIN || (r == 0 && frames.left > 0))
        return error_refuse(err, ERROR_INVALID, "the body must be one whole frame");
    return r;
}

static int finish_json(void *context, struct error *err)
{
    static const struct span empty = { (const uint8_t *)"{}", 2 };
    struct routed_request *routed = context;
    struct span text = { routed->text.data, routed->text.size };
    int r = routed->route->body == E2B_BODY_FRAME
                ? parse_frame(text, &routed->request.body, err)
                : json_text_parse(text.size > 0 ? text : empty, &routed->request.body, err);
    buffer_clear(&routed->text);
    return r < 0 ? r : dispatch(routed, err);
}

static int authenticate(struct e2b_request *request, enum e2b_auth auth, struct error *err)
{
    http_show_request_id(request->http);
    const char *key = http_header(request->http, "X-API-Key");
    if (!key)
        return error_refuse(err, ERROR_UNAUTHORIZED, "an API key is needed: send X-API-Key, or set E2B_API_KEY");
    enum role needed = auth == E2B_AUTH_VIEWER ? ROLE_VIEWER : auth == E2B_AUTH_ADMIN ? ROLE_ADMIN : ROLE_MEMBER;
    struct identity identity = { 0 };
    int r = keyring_admit(request->core, key, needed, &identity, err);
    request->tenant = identity.tenant;
    return r;
}

static int serve_route(struct routed_request *routed, struct error *err)
{
    static const struct http_receiver json_receiver = { take_json, finish_json, .is_gathered = true };

    struct e2b_request *request = &routed->request;
    struct http_exchange *http = request->http;
    if (http_query_has_nul(http))
        return error_refuse(err, ERROR_INVALID, "the query holds a NUL");
    int r = e2b_route_find(routed->is_for_sandbox ? e2b_envd_routes : e2b_control_routes, http_method(http),
                           http_path(http), &request->arena, &routed->route, request->params, err);
    if (r == 0 && routed->route->auth != E2B_AUTH_OPEN)
        r = routed->is_for_sandbox ? envd_admit(request, err) : authenticate(request, routed->route->auth, err);
    if (r < 0)
        return r;
    if (routed->route->body == E2B_BODY_OWN)
        return dispatch(routed, err);

    uint64_t size_bytes = http_body_size(http);
    r = size_bytes == HTTP_SIZE_UNKNOWN ? 0 : check_json_size(routed, size_bytes, err);
    if (r == 0)
        http_receive(http, &json_receiver, routed);
    return r;
}

/* With E2B_SANDBOX_URL set, a signed URL names no sandbox. */
static bool is_signed_url(const struct http_exchange *http)
{
    return strcmp(http_path(http), "/files") == 0;
}

static bool is_for_sandbox(const struct http_exchange *http)
{
    struct e2b_address address;
    return http_header(http, ID_HEADER) || e2b_address_of_host(http_header(http, "Host"), &address) == 0 ||
           is_signed_url(http);
}

/* The host name comes first, or a guest's page could read other sandboxes' as its own origin. */
static int find_address(struct e2b_request *request, struct error *err)
{
    if (e2b_address_of_host(http_header(request->http, "Host"), &request->address) == 0)
        return 0;
    const char *id = http_header(request->http, ID_HEADER);
    request->address.port = E2B_ENVD_PORT;
    if (!id)
        return envd_find_signer(request, &request->address.sandbox, err);

    int r = e2b_address_of_headers(id, http_header(request->http, PORT_HEADER), &request->address);
    if (r == -EINVAL)
        return field_refuse(err, PORT_HEADER, "must be from 1 to %d", UINT16_MAX);
    return r < 0 ? error_refuse(err, ERROR_NOT_FOUND, "there is no sandbox '%.64s'", id) : 0;
}

static int serve_sandbox(struct routed_request *routed, struct error *err)
{
    struct e2b_request *request = &routed->request;
    request->guest.client_fd = http_client_fd(request->http);
    int r = find_address(request, err);
    if (r == 0)
        r = directory_find(request->core, request->address.sandbox, &request->guest.sandbox, &request->record, err);
    if (r < 0)
        return r;
    return request->address.port == E2B_ENVD_PORT ? serve_route(routed, err) : e2b_port_serve(request, err);
}

bool e2b_claims(const struct http_exchange *http)
{
    return is_for_sandbox(http) || e2b_route_has_path(e2b_control_routes, http_path(http));
}

int e2b_handle(const struct e2b_dialect *dialect, struct http_exchange *http, struct error *err)
{
    struct routed_request *routed = malloc(sizeof(*routed));
    if (!routed)
        return error_no_memory(err);
    *routed = (struct routed_request){
        .request = { .http = http, .core = dialect->core, .sandbox_domain = dialect->sandbox_domain, .user = "" },
        .is_for_sandbox = is_for_sandbox(http),
    };
    claim_init(&routed->request.claim);
    http_defer(http, free_request, routed);
    http_on_error(http, reply_error, routed);
    return routed->is_for_sandbox ? serve_sandbox(routed, err) : serve_route(routed, err);
}

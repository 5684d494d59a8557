#include "services/api/native/request.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/core/operation.h"
#include "services/api/core/tenant.h"
#include "services/api/http/json_text.h"
#include "services/api/http/sse.h"
#include "services/api/http/time_text.h"
#include "services/api/json/field.h"
#include "services/api/native/replay.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

const char *request_param(struct request *request, const char *name)
{
    for (size_t i = 0; i < request->match.param_count; i++) {
        const struct route_param *param = &request->match.params[i];
        if (param->name_size != strlen(name) || memcmp(param->name, name, param->name_size) != 0)
            continue;
        char *value = arena_alloc(&request->arena, param->value_size + 1, 1);
        return value ? memcpy(value, param->value, param->value_size) : "";
    }
    return "";
}

const char *request_bearer(const struct request *request)
{
    static const char scheme[] = "Bearer ";
    const char *header = http_header(request->http, "Authorization");
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return NULL;
    const char *token = header + strlen(scheme);
    return token + strspn(token, " ");
}

int request_take_tenant(struct request *request, struct error *err)
{
    const char *reference = http_query(request->http, "tenant");
    if (!reference)
        return 0;
    if (request->role != ROLE_OPERATOR)
        return error_refuse(err, ERROR_FORBIDDEN, "only an operator's key may name a tenant");
    CLEANUP(message_freep) Bus__Account *account = NULL;
    int r = tenant_find(request->core, reference, &account, err);
    return r < 0 ? r : text_copy(request->tenant.text, sizeof(request->tenant.text), account->id);
}

int request_query_flag(const struct request *request, const char *name, bool *out, struct error *err)
{
    const char *text = http_query(request->http, name);
    if (!text)
        return 0;
    /* Some clients write a flag as their language does. */
    if (strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0)
        *out = true;
    else if (strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0)
        *out = false;
    else
        return field_refuse(err, name, "must be true or false");
    return 0;
}

static int parse_number(const char *text, const char *name, uint64_t max, uint64_t *out, struct error *err)
{
    if (text && text_to_u64(text, max, out) < 0)
        return field_refuse(err, name, "must be an integer from 0 to %" PRIu64, max);
    return 0;
}

int request_query_number(const struct request *request, const char *name, uint64_t max, uint64_t *out,
                         struct error *err)
{
    return parse_number(http_query(request->http, name), name, max, out, err);
}

int request_query_time(const struct request *request, const char *name, uint64_t *out_ms, struct error *err)
{
    const char *text = http_query(request->http, name);
    if (!text)
        return 0;
    char whole[64];
    int64_t ms = 0;
    if (text_format(whole, sizeof(whole), "%s%s", text, strchr(text, 'T') ? "" : "T00:00:00Z") < 0 ||
        time_text_parse(whole, &ms) < 0 || ms < 0)
        return field_refuse(err, name, "must be a date such as 2030-01-31, or a time such as 2030-01-31T12:00:00Z");
    *out_ms = (uint64_t)ms;
    return 0;
}

int request_query_id(const struct request *request, const char *name, uint64_t *out, struct error *err)
{
    const size_t digits = 2 * sizeof(*out);
    const char *text = http_query(request->http, name);
    if (!text)
        return 0;
    if (strspn(text, "0123456789abcdefABCDEF") != digits || text[digits] || strspn(text, "0") == digits)
        return field_refuse(err, name, "must be %zu hex digits, not all 0", digits);
    *out = strtoull(text, NULL, 16);
    return 0;
}

int request_last_event_id(const struct request *request, int64_t *out, struct error *err)
{
    const char *text = http_header(request->http, "Last-Event-ID");
    uint64_t id = 0;
    int r = parse_number(text, "Last-Event-ID", INT64_MAX, &id, err);
    if (r == 0)
        *out = text ? (int64_t)id : SSE_NO_ID;
    return r;
}

int request_sandbox_id(struct request *request, struct sandbox_id *out, struct error *err)
{
    if (sandbox_id_parse(request_param(request, "sandbox_id"), out) < 0)
        return field_refuse(err, "sandbox_id", "is malformed: it is sbx_ and a UUID");
    return 0;
}

int request_sandbox(struct request *request, struct sandbox_ref *out, struct error *err)
{
    struct sandbox_id id;
    int r = request_sandbox_id(request, &id, err);
    if (r < 0)
        return r;
    return directory_locate(request->core, request->tenant, id, out, err);
}

int request_guest(struct request *request, struct guest_ref *out, struct error *err)
{
    *out = (struct guest_ref){ .client_fd = http_client_fd(request->http) };
    return request_sandbox(request, &out->sandbox, err);
}

struct operation_caller request_caller(const struct request *request)
{
    return (struct operation_caller){ request->core, request->tenant, &request->claim, .waits = true,
                                      .client_fd = http_client_fd(request->http) };
}

int request_operation(struct request *request, Bus__Operation **out, struct error *err)
{
    struct operation_id id;
    if (operation_id_parse(request_param(request, "operation_id"), &id) < 0)
        return field_refuse(err, "operation_id", "is malformed: it is op_ and a UUID");
    return operation_read(request->core, request->tenant, id, out, err);
}

int request_session_id(struct request *request, const char *name, struct session_id *out, struct error *err)
{
    if (session_id_parse(request_param(request, name), out) < 0)
        return field_refuse(err, name, "is malformed: it is a prefix such as proc_ and a UUID");
    return 0;
}

int request_process(struct request *request, struct guest_ref *guest, struct session_id *id, struct error *err)
{
    int r = request_session_id(request, "process_id", id, err);
    return r < 0 ? r : request_guest(request, guest, err);
}

int request_attach(struct request *request, const char *credential, struct attachment *out, struct error *err)
{
    struct session_id id;
    int r = request_session_id(request, "session_id", &id, err);
    if (r < 0)
        return r;
    r = attachment_open(request->core, id, credential, out, err);
    if (r < 0)
        return r;
    out->guest.client_fd = http_client_fd(request->http);
    return 0;
}

static int refuse_token(void *err, const char *name, const char *value)
{
    if (strcmp(name, "token") == 0 || strcmp(name, "access_token") == 0 || text_after(value, SESSION_TOKEN_PREFIX))
        return error_refuse(err, ERROR_INVALID, "a token may not be in the query: send Authorization: Bearer TOKEN");
    return 0;
}

int request_refuse_query_token(const struct request *request, struct error *err)
{
    return http_each_query(request->http, refuse_token, err);
}

int request_reply(struct request *request, unsigned status, json_t *body, struct error *err)
{
    CLEANUP(json_decrefp) json_t *owned = body;
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (json_text_append_line(&text, owned) < 0)
        return error_no_memory(err);
    if (status < 300)
        replay_settle(request, status, owned);
    return http_reply(request->http, status, "application/json", text.data, text.size, err);
}

int request_reply_ok(struct request *request, struct error *err)
{
    return request_reply(request, 200, json_pack("{sb}", "ok", true), err);
}

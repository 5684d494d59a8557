#include "services/api/native/ports/ports.h"

#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/core/exposure.h"
#include "services/api/http/credential.h"
#include "services/api/http/handshake.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/ports/head.h"
#include "services/api/proxy/proxy.h"

#include <string.h>

/* Each request dials the guest anew, so an exposure is in force as soon as it is recorded. */
static json_t *exposure_to_json(const Bus__Exposure *exposure)
{
    const struct member members[] = {
        { "port", value_u64(exposure->port) },
        { "protocol", value_text("tcp") },
        { "visibility", value_text(exposure->is_public ? "public" : "private") },
        { "desired_state", value_text(exposure->is_open ? "open" : "closed") },
        { "apply_state", value_text("applied") },
        { "last_error", json_null() },
        { "last_bridge_status", json_null() },
        { "last_applied_bridge_generation", json_null() },
        { "last_observed_at", json_null() },
        { "created_at", value_time((int64_t)exposure->created_at_ms) },
        { "updated_at", value_time((int64_t)exposure->updated_at_ms) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

int handle_port_list(struct request *request, struct error *err)
{
    struct sandbox_ref sandbox;
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = request_sandbox(request, &sandbox, err);
    if (r >= 0)
        r = directory_read(&sandbox, &record, err);
    if (r < 0)
        return r;

    json_auto_t *list = json_array();
    for (size_t i = 0; i < record->n_exposures; i++)
        if (json_array_append_new(list, exposure_to_json(record->exposures[i])) < 0)
            return error_no_memory(err);
    return request_reply(request, 200, json_pack("{sO}", "exposures", list), err);
}

static int parse_port(struct request *request, uint32_t *out, struct error *err)
{
    uint64_t port = 0;
    if (text_to_u64(request_param(request, "port"), UINT16_MAX, &port) < 0 || port == 0)
        return field_refuse(err, "port", "must be from 1 to %d", UINT16_MAX);
    *out = (uint32_t)port;
    return 0;
}

static int set_exposure(struct request *request, bool is_open, struct error *err)
{
    static const char *const protocols[] = { "tcp", NULL };
    static const char *const visibilities[] = { "private", "public", NULL };

    Bus__Exposure wanted = BUS__EXPOSURE__INIT;
    unsigned protocol = 0, visibility = 0;
    struct sandbox_ref sandbox;
    int r = parse_port(request, &wanted.port, err);
    if (r >= 0)
        r = field_choice(request->body, "protocol", protocols, &protocol, err);
    if (r >= 0)
        r = field_choice(request->body, "visibility", visibilities, &visibility, err);
    if (r >= 0)
        r = request_sandbox(request, &sandbox, err);
    if (r < 0)
        return r;

    wanted.is_open = is_open;
    wanted.is_public = visibility == 1;
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    r = exposure_set(&sandbox, &wanted, &record, err);
    if (r < 0)
        return r;
    const Bus__Exposure *exposure = exposure_find(record, wanted.port);
    if (!exposure)
        return error_set(err, -EPROTO, "the worker did not record port %u", wanted.port);
    return request_reply(request, 200, json_pack("{so}", "exposure", exposure_to_json(exposure)), err);
}

int handle_port_open(struct request *request, struct error *err)
{
    return set_exposure(request, true, err);
}

int handle_port_close(struct request *request, struct error *err)
{
    return set_exposure(request, false, err);
}

/* NULL if there is none. An offered one comes first, which leaves Authorization to the guest's server. */
static const char *credential_of(const struct request *request, struct protocol_offer *offer)
{
    *offer = protocol_offer_parse(http_header(request->http, HANDSHAKE_PROTOCOL_HEADER));
    return offer->credential[0] ? offer->credential : request_bearer(request);
}

static int serve_http(struct request *request, const struct proxy_target *target, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer head = { 0 };
    int r = head_write_request(request->http, target->tunnel.port, &head, err);
    return r < 0 ? r : proxy_http(request->http, target, &head, head_add_reply_headers, err);
}

static int serve_tcp(struct request *request, const struct proxy_target *target, struct error *err)
{
    bool half_close = false;
    int r = request_refuse_query_token(request, err);
    if (r >= 0)
        r = request_query_flag(request, "half_close", &half_close, err);
    return r < 0 ? r : proxy_tcp(request->http, target, half_close, err);
}

int handle_session_proxy(struct request *request, struct error *err)
{
    struct protocol_offer offer;
    const char *credential = credential_of(request, &offer);
    CLEANUP(attachment_clear) struct attachment attachment = { 0 };
    /* With a credential in its proper place, a `token` in the query is the guest's own. */
    int r = credential ? 0 : request_refuse_query_token(request, err);
    if (r >= 0)
        r = request_attach(request, credential, &attachment, err);
    if (r < 0)
        return r;
    if (attachment.session->kind != BUS__SESSION__KIND__PORT)
        return error_refuse(err, ERROR_INVALID, "only a port session has a proxy");

    struct proxy_target target = { .guest = attachment.guest, .tunnel.port = attachment.session->port };
    bool has_path = strcspn(head_inner_target(request->http), "?") > 1;
    if (!attachment.session->is_http && !has_path && handshake_is_requested(request->http))
        return serve_tcp(request, &target, err);
    return serve_http(request, &target, err);
}

struct visitor {
    struct core *core;
    struct sandbox_id sandbox;
    uint32_t port;
    struct protocol_offer offer;
    const char *key;
};

/* A connection outlasts an outage of the bus, but not the closing of its port. */
static int still_admitted(void *context, struct error *err)
{
    const struct visitor *visitor = context;
    struct sandbox_ref sandbox;
    int r = exposure_admit(visitor->core, visitor->sandbox, visitor->port, visitor->key, &sandbox, err);
    return r < 0 && (err->kind == ERROR_UNAUTHORIZED || err->kind == ERROR_NOT_FOUND) ? r : 0;
}

int handle_port_proxy(struct request *request, struct error *err)
{
    struct visitor *visitor = arena_alloc(&request->arena, 1, sizeof(*visitor));
    if (!visitor)
        return error_no_memory(err);
    visitor->core = request->core;
    visitor->key = credential_of(request, &visitor->offer);
    if (sandbox_id_parse(request_param(request, "sandbox_id"), &visitor->sandbox) < 0)
        return field_refuse(err, "sandbox_id", "is not a sandbox's ID");
    int r = parse_port(request, &visitor->port, err);
    if (r < 0)
        return r;

    struct proxy_target target = {
        .guest.client_fd = http_client_fd(request->http),
        .tunnel = { .port = visitor->port, .still_allowed = still_admitted, .context = visitor },
    };
    r = exposure_admit(request->core, visitor->sandbox, visitor->port, visitor->key, &target.guest.sandbox, err);
    if (r < 0)
        return r;
    return serve_http(request, &target, err);
}

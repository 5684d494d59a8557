#include "services/api/e2b/ports.h"

#include "lib/cleanup.h"
#include "services/api/core/access.h"
#include "services/api/core/tenant.h"
#include "services/api/e2b/failure.h"
#include "services/api/http/handshake.h"
#include "services/api/http/list.h"
#include "services/api/proxy/crossing.h"
#include "services/api/proxy/proxy.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define TOKEN_HEADER "E2B-Traffic-Access-Token"
#define DAEMON_TOKEN_HEADER "X-Access-Token"
#define PORT_MARK "${PORT}"

static int admit(const struct e2b_request *request, struct error *err)
{
    const Bus__Sandbox *record = request->record;
    if ((record->ingress && record->ingress->is_public) ||
        access_text_matches(http_header(request->http, TOKEN_HEADER), access_token_of(record, ACCESS_TRAFFIC).text))
        return tenant_admit(request->core, request->guest.sandbox.tenant, false, err);
    return error_refuse(err, ERROR_FORBIDDEN, "the sandbox's ports are not public: send its token in " TOKEN_HEADER);
}

static const char *visitor_host(const struct e2b_request *request)
{
    const char *host = http_header(request->http, "Host");
    return host && crossing_is_value(host) ? host : "";
}

static int append_host(const struct e2b_request *request, struct buffer *out)
{
    const Bus__Ingress *ingress = request->record->ingress;
    const char *host = request->address.is_host_name ? visitor_host(request) : "localhost:" PORT_MARK;
    if (ingress && ingress->host_mask[0])
        host = ingress->host_mask;
    const char *mark = strstr(host, PORT_MARK);
    if (!mark)
        return buffer_printf(out, "Host: %s\r\n", host);
    return buffer_printf(out, "Host: %.*s%" PRIu32 "%s\r\n", (int)(mark - host), host, request->address.port,
                         mark + strlen(PORT_MARK));
}

struct request_copy {
    const struct e2b_request *request;
    struct buffer *out;
};

static int append_header(void *context, const char *name, const char *value)
{
    const struct request_copy *copy = context;
    /* The guest learns only that it was sent: a fork would find the token in its memory, and so open its parent. */
    if (strcasecmp(name, DAEMON_TOKEN_HEADER) == 0 &&
        access_text_matches(value, access_token_of(copy->request->record, ACCESS_DAEMON).text))
        return buffer_printf(copy->out, "X-Berth-Owner: 1\r\n");

    bool is_own = copy->request->address.is_host_name || strcasecmp(name, HANDSHAKE_PROTOCOL_HEADER) == 0;
    bool is_ours =
        strncasecmp(name, "E2b-Sandbox-", strlen("E2b-Sandbox-")) == 0 || strcasecmp(name, TOKEN_HEADER) == 0;
    if (is_ours || header_list_has(http_header(copy->request->http, "Connection"), name) ||
        !(is_own ? crossing_passes_own_request_header : crossing_passes_request_header)(name, value))
        return 0;
    return buffer_printf(copy->out, "%s: %s\r\n", name, value);
}

static int write_head(const struct e2b_request *request, struct buffer *out, struct error *err)
{
    const struct http_exchange *http = request->http;
    const char *target = http_target(http);
    if (!crossing_is_token(http_method(http)) || *target != '/' || !crossing_is_value(target) || strpbrk(target, " \t"))
        return error_refuse(err, ERROR_INVALID, "the method or the URL has a character that HTTP does not allow");
    if (buffer_printf(out, "%s %s HTTP/1.1\r\n", http_method(http), target) < 0 || append_host(request, out) < 0 ||
        buffer_printf(out, "X-Forwarded-Host: %s\r\n", visitor_host(request)) < 0 ||
        http_each_header(http, append_header, &(struct request_copy){ request, out }) < 0 ||
        proxy_append_framing(http, out) < 0)
        return error_no_memory(err);
    return 0;
}

struct reply_copy {
    struct http_exchange *http;
    bool (*passes)(const char *name, const char *value);
    struct error *err;
};

static int add_header(void *context, const char *name, const char *value)
{
    const struct reply_copy *copy = context;
    return copy->passes(name, value) ? http_add_header(copy->http, name, value, copy->err) : 0;
}

static int add_headers(const struct upstream *reply, struct reply_copy copy)
{
    int r = upstream_each_header(reply, add_header, &copy);
    return r >= 0 && reply->status == 101 ? http_add_header(copy.http, "Upgrade", "websocket", copy.err) : r;
}

static int add_own_headers(struct http_exchange *http, uint32_t port, const struct upstream *reply, struct error *err)
{
    (void)port;
    return add_headers(reply, (struct reply_copy){ http, crossing_passes_own_reply_header, err });
}

/* This reply comes from the API's origin. No page can be opened with the headers that led here, but a cache might
 * give it to one that was opened without them. */
static int add_confined_headers(struct http_exchange *http, uint32_t port, const struct upstream *reply,
                                struct error *err)
{
    (void)port;
    int r = http_add_header(http, "Content-Security-Policy", CROSSING_CSP, err);
    if (r >= 0)
        r = http_add_header(http, "X-Content-Type-Options", "nosniff", err);
    if (r >= 0)
        r = http_add_header(http, "Vary", "*", err);
    return r < 0 ? r : add_headers(reply, (struct reply_copy){ http, crossing_passes_reply_header, err });
}

int e2b_port_serve(struct e2b_request *request, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer head = { 0 };
    int r = admit(request, err);
    if (r >= 0)
        r = write_head(request, &head, err);
    if (r < 0)
        return r;

    const struct proxy_target target = { .guest = request->guest, .tunnel.port = request->address.port };
    r = proxy_http(request->http, &target, &head,
                   request->address.is_host_name ? add_own_headers : add_confined_headers, err);
    return r == -ECONNREFUSED ? e2b_refuse_closed_port(err) : r;
}

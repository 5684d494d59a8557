#include "services/api/native/ports/head.h"

#include "lib/cleanup.h"
#include "services/api/http/credential.h"
#include "services/api/http/handshake.h"
#include "services/api/http/list.h"
#include "services/api/native/ports/location.h"
#include "services/api/proxy/crossing.h"
#include "services/api/proxy/proxy.h"

#include <inttypes.h>
#include <string.h>

#define MARK "/proxy"

const char *head_inner_target(const struct http_exchange *http)
{
    return strstr(http_target(http), MARK) + strlen(MARK);
}

static int prefix_size(const struct http_exchange *http)
{
    return (int)(head_inner_target(http) - http_target(http));
}

static const char *api_host(const struct http_exchange *http)
{
    const char *host = http_header(http, "Host");
    return host && crossing_is_value(host) ? host : "";
}

static bool has_credential(const char *text)
{
    return credential_is_within((struct span){ (const uint8_t *)text, strlen(text) });
}

static int find_credential(void *context, const char *name, const char *value)
{
    (void)context;
    return has_credential(name) || has_credential(value) ? -EINVAL : 0;
}

static int check_request(const struct http_exchange *http, struct error *err)
{
    const char *target = head_inner_target(http);
    if (!crossing_is_token(http_method(http)) || !crossing_is_value(target) || strpbrk(target, " \t"))
        return error_refuse(err, ERROR_INVALID, "the method or the URL has a character that HTTP does not allow");
    if (has_credential(target) || http_each_query(http, find_credential, NULL) < 0)
        return error_refuse(err, ERROR_INVALID, "a token or a key must not be in the URL, which the sandbox gets");
    if (http_header(http, "Service-Worker"))
        return error_refuse(err, ERROR_FORBIDDEN, "a sandbox's page cannot install a service worker");
    return 0;
}

struct request_copy {
    const char *connection; /* It names more headers that concern this hop alone. */
    struct buffer *out;
};

static int append_offered_protocols(struct buffer *out, const char *offered)
{
    struct reader list = header_list_of(crossing_is_value(offered) ? offered : "");
    const char *before = HANDSHAKE_PROTOCOL_HEADER ": ";
    size_t size_before = out->size;
    for (struct span item; header_list_next(&list, &item);) {
        if (credential_is_within(item))
            continue;
        if (buffer_printf(out, "%s%.*s", before, (int)item.size, (const char *)item.data) < 0)
            return -ENOMEM;
        before = ", ";
    }
    return out->size > size_before ? buffer_printf(out, "\r\n") : 0;
}

static int append_header(void *context, const char *name, const char *value)
{
    struct request_copy *copy = context;
    if (strcasecmp(name, HANDSHAKE_PROTOCOL_HEADER) == 0)
        return append_offered_protocols(copy->out, value);
    if (!crossing_passes_request_header(name, value) || header_list_has(copy->connection, name))
        return 0;
    return buffer_printf(copy->out, "%s: %s\r\n", name, value);
}

int head_write_request(const struct http_exchange *http, uint32_t port, struct buffer *out, struct error *err)
{
    int r = check_request(http, err);
    if (r < 0)
        return r;

    /* Development servers answer only to the name that they know themselves by. */
    const char *target = head_inner_target(http);
    struct request_copy copy = { .connection = http_header(http, "Connection"), .out = out };
    if (buffer_printf(out,
                      "%s %s%s HTTP/1.1\r\nHost: localhost:%" PRIu32
                      "\r\nX-Forwarded-Host: %s\r\nX-Forwarded-Prefix: %.*s\r\n",
                      http_method(http), *target == '/' ? "" : "/", target, port, api_host(http), prefix_size(http),
                      http_target(http)) < 0 ||
        http_each_header(http, append_header, &copy) < 0 || proxy_append_framing(http, out) < 0)
        return error_no_memory(err);
    return 0;
}

struct reply_copy {
    struct http_exchange *http;
    uint32_t port;
    bool has_protocol;
    struct error *err;
};

static int add_location(const struct reply_copy *copy, const char *location)
{
    const char *inner = head_inner_target(copy->http);
    CLEANUP(freep) char *prefix = strndup(http_target(copy->http), (size_t)prefix_size(copy->http));
    CLEANUP(freep) char *guest_path = *inner == '/' ? strndup(inner, strcspn(inner, "?")) : strdup("/");
    if (!prefix || !guest_path)
        return error_no_memory(copy->err);

    struct location_base base = { api_host(copy->http), prefix, guest_path, copy->port };
    CLEANUP(buffer_clear) struct buffer rewritten = { 0 };
    int r = location_rewrite(&base, location, &rewritten);
    if (r == -EPERM)
        return error_set(copy->err, -EPROTO, "the server in the sandbox sent a Location that might lead into the API");
    if (r < 0)
        return error_no_memory(copy->err);
    return http_add_header(copy->http, "Location", (const char *)rewritten.data, copy->err);
}

static int add_header(void *context, const char *name, const char *value)
{
    struct reply_copy *copy = context;
    if (!crossing_passes_reply_header(name, value))
        return 0;
    if (strcasecmp(name, "Location") == 0)
        return add_location(copy, value);
    copy->has_protocol |= strcasecmp(name, HANDSHAKE_PROTOCOL_HEADER) == 0;
    return http_add_header(copy->http, name, value, copy->err);
}

static int add_upgrade_headers(const struct reply_copy *copy)
{
    /* The guest never saw the protocol that carried the credential, and a browser insists on an answer. */
    struct protocol_offer offer = protocol_offer_parse(http_header(copy->http, HANDSHAKE_PROTOCOL_HEADER));
    int r = http_add_header(copy->http, "Upgrade", "websocket", copy->err);
    if (r >= 0 && !copy->has_protocol && offer.credential[0])
        r = http_add_header(copy->http, HANDSHAKE_PROTOCOL_HEADER, offer.credential, copy->err);
    return r;
}

int head_add_reply_headers(struct http_exchange *http, uint32_t port, const struct upstream *reply, struct error *err)
{
    struct reply_copy copy = { .http = http, .port = port, .err = err };
    int r = http_add_header(http, "Content-Security-Policy", CROSSING_CSP, err);
    if (r >= 0)
        r = http_add_header(http, "X-Content-Type-Options", "nosniff", err);
    if (r >= 0)
        r = upstream_each_header(reply, add_header, &copy);
    if (r >= 0 && reply->status == 101)
        r = add_upgrade_headers(&copy);
    return r;
}

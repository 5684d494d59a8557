#include "services/gateway/settings.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/gateway/order.h"
#include "services/gateway/policy/reach.h"

#include <event2/http.h>
#include <string.h>

#define FIELD(field) offsetof(struct gateway_settings, field)

static bool is_address(const char *text)
{
    struct cidr address;
    return !strchr(text, '/') && cidr_parse(text, &address) == 0;
}

static bool endpoint_is_valid(const char *text)
{
    char address[INET6_ADDRSTRLEN];
    char port[7];
    uint64_t number;
    int end = 0;
    if (is_address(text))
        return true;
    bool is_split = sscanf(text, "[%45[^]]]:%6[0-9]%n", address, port, &end) == 2 ||
                    sscanf(text, "%45[^:]:%6[0-9]%n", address, port, &end) == 2;
    return is_split && !text[end] && is_address(address) && text_to_u64(port, UINT16_MAX, &number) == 0 && number > 0;
}

static int resolver_check(const char *text, struct error *err)
{
    if (endpoint_is_valid(text))
        return 0;
    return error_refuse(err, ERROR_INVALID, "\"%s\" is not an IP address with an optional port", text);
}

static int file_check(const char *path, struct error *err)
{
    return access(path, R_OK) < 0 ? error_errno(err, -errno, "cannot read %s", path) : 0;
}

static int ranges_check(const char *text, struct error *err)
{
    struct ranges ranges;
    return ranges_parse(text, &ranges, err);
}

static void uri_freep(struct evhttp_uri **uri)
{
    if (*uri)
        evhttp_uri_free(*uri);
}

int upstream_proxy_parse(const char *url, struct upstream_proxy *out, struct error *err)
{
    *out = (struct upstream_proxy){ 0 };
    if (!*url)
        return 0;
    CLEANUP(uri_freep) struct evhttp_uri *uri = evhttp_uri_parse(url);
    const char *scheme = uri ? evhttp_uri_get_scheme(uri) : NULL;
    const char *host = uri ? evhttp_uri_get_host(uri) : NULL;
    /* The message leaves the text out, since it may hold a password. */
    if (!scheme || strcasecmp(scheme, "http") != 0 || !host || !*host || *host == '[' ||
        evhttp_uri_get_port(uri) <= 0 || text_copy(out->host, sizeof(out->host), host) < 0)
        return error_refuse(err, ERROR_INVALID, "it is not of the form http://[USER:PASSWORD@]HOST:PORT");
    out->port = (uint16_t)evhttp_uri_get_port(uri);

    const char *login = evhttp_uri_get_userinfo(uri);
    CLEANUP(freep) char *decoded = evhttp_uridecode(login ? login : "", 0, NULL);
    if (!decoded || text_copy(out->login, sizeof(out->login), decoded) < 0)
        return error_refuse(err, ERROR_INVALID, "its user and password are longer than %zu bytes",
                            sizeof(out->login) - 1);
    return 0;
}

static int upstream_proxy_check(const char *text, struct error *err)
{
    struct upstream_proxy proxy;
    return upstream_proxy_parse(text, &proxy, err);
}

static const struct config_key keys[] = {
    { "resolver", CONFIG_TEXT, FIELD(resolver), .check = resolver_check },
    { "upstream_ca", CONFIG_TEXT, FIELD(upstream_ca), .check = file_check },
    { "allow_private", CONFIG_TEXT, FIELD(allow_private), .check = ranges_check },
    { "upstream_proxy", CONFIG_TEXT, FIELD(upstream_proxy), .check = upstream_proxy_check },
    { "uid_base", CONFIG_NUMBER, FIELD(uid_base), "1862270976", .min = 1000, .max = INT32_MAX - SLOTS_MAX },
    { "max_connections", CONFIG_NUMBER, FIELD(max_connections), "512", .min = 1, .max = 2048 },
    { "connection_rate", CONFIG_NUMBER, FIELD(connection_rate), "1000", .min = 1, .max = 1000000 },
    { "packet_rate", CONFIG_NUMBER, FIELD(packet_rate), "1000000", .min = 100, .max = 100000000 },
    { "dns_rate", CONFIG_NUMBER, FIELD(dns_rate), "1000", .min = 1, .max = 1000000 },
    { "audit_rate", CONFIG_NUMBER, FIELD(audit_rate), "500", .min = 1, .max = 1000000 },
};

struct config_section gateway_settings_section(struct gateway_settings *settings)
{
    return (struct config_section){ "gateway", keys, ARRAY_SIZE(keys), settings };
}

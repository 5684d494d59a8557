#include "lib/egress/settings.h"

#include "lib/cleanup.h"
#include "lib/egress/reach.h"
#include "lib/text.h"

#include <arpa/inet.h>
#include <event2/http.h>
#include <net/if.h>
#include <string.h>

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

int egress_resolver_check(const char *text, struct error *err)
{
    if (endpoint_is_valid(text))
        return 0;
    return error_refuse(err, ERROR_INVALID, "\"%s\" is not an IP address with an optional port", text);
}

int egress_file_check(const char *path, struct error *err)
{
    return access(path, R_OK) < 0 ? error_errno(err, -errno, "cannot read %s", path) : 0;
}

int egress_ranges_check(const char *text, struct error *err)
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

int egress_proxy_check(const char *text, struct error *err)
{
    struct upstream_proxy proxy;
    return upstream_proxy_parse(text, &proxy, err);
}

int egress_interface_check(const char *text, struct error *err)
{
    if (strlen(text) >= IF_NAMESIZE || strpbrk(text, "/ \t"))
        return error_refuse(err, ERROR_INVALID, "\"%s\" is not the name of a network interface, such as eth1", text);
    return 0;
}

int egress_address_check(const char *text, struct error *err)
{
    if (inet_pton(AF_INET, text, &(in_addr_t){ 0 }) != 1)
        return error_refuse(err, ERROR_INVALID, "\"%s\" is not an IPv4 address", text);
    return 0;
}

int egress_bind(const struct egress_settings *settings, int fd)
{
    const char *interface = settings->egress_interface;
    if (*interface && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, (socklen_t)strlen(interface)) < 0)
        return -errno;
    if (!*settings->egress_address)
        return 0;
    /* The port is left to connect(), which can share one among many destinations. */
    struct sockaddr_in from = { AF_INET, 0, { inet_addr(settings->egress_address) } };
    bool is_bound = setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){ 1 }, sizeof(int)) == 0 &&
                    bind(fd, &from, sizeof(from)) == 0;
    return is_bound ? 0 : -errno;
}

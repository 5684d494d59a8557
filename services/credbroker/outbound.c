#include "services/credbroker/outbound.h"

#include "lib/account.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <string.h>

#define ROOTS_MAX_BYTES ((size_t)4 * 1024 * 1024)
#define REPLY_MAX_BYTES ((size_t)64 * 1024)

struct server {
    char host[HOST_NAME_SIZE];
    uint16_t port;
};

void curl_text_freep(char **text)
{
    if (*text)
        explicit_bzero(*text, strlen(*text));
    curl_free(*text);
}

static void curl_freep(CURL **curl)
{
    curl_easy_cleanup(*curl);
}

static void curl_list_freep(struct curl_slist **list)
{
    curl_slist_free_all(*list);
}

int outbound_init(struct outbound *outbound, const struct egress_settings *egress, struct error *err)
{
    *outbound = (struct outbound){ egress };
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_no_memory(err);
    int r = *egress->upstream_ca ? fs_read(egress->upstream_ca, ROOTS_MAX_BYTES, &outbound->extra_roots, NULL) : 0;
    if (r < 0)
        return error_errno(err, r, "cannot read %s", egress->upstream_ca);
    r = ranges_parse(egress->allow_private, &outbound->opened, err);
    return r < 0 ? r : ranges_parse(egress->fleet_addresses, &outbound->fleet, err);
}

static int server_parse(const char *url, struct server *out)
{
    CLEANUP(curl_text_freep) char *scheme = NULL;
    CLEANUP(curl_text_freep) char *host = NULL;
    CLEANUP(curl_text_freep) char *port = NULL;
    CURLU *parts = curl_url();
    uint64_t number = 0;
    bool is_valid =
        parts && curl_url_set(parts, CURLUPART_URL, url, CURLU_DISALLOW_USER) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK && strcmp(scheme, "https") == 0 &&
        curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK &&
        text_to_u64(port, UINT16_MAX, &number) == 0 &&
        (host_name_normalize(host, strlen(host), out->host) == 0 ||
         (inet_pton(AF_INET, host, &(in_addr_t){ 0 }) == 1 && text_copy(out->host, HOST_NAME_SIZE, host) == 0));
    curl_url_cleanup(parts);
    out->port = (uint16_t)number;
    return is_valid ? 0 : -EINVAL;
}

bool outbound_url_is_valid(const char *url)
{
    return server_parse(url, &(struct server){ 0 }) == 0;
}

/* Has libcurl connect to an address that we have checked, whatever it would resolve the name to itself. */
static int server_pin(const struct outbound *outbound, const char *url, struct curl_slist **pin, struct error *err)
{
    struct server server;
    struct addresses found = { 0 };
    CLEANUP(interfaces_freep) struct ifaddrs *own = NULL;
    if (server_parse(url, &server) < 0 || getifaddrs(&own) < 0)
        return error_errno(err, -EINVAL, "cannot check its address");
    int r = resolver_look_up_now(outbound->egress->resolver, server.host, &found, err);
    bool is_proxied = *outbound->egress->upstream_proxy;
    if (r < 0 || found.count == 0)
        return is_proxied ? 0 : error_set(err, -ENOENT, "%s has no address", server.host);
    CLEANUP(message_freep) Bus__Account *account = NULL;
    struct ranges tenants;
    if ((r = account_read(outbound->bus, outbound->tenant, &account, err)) < 0 ||
        (r = ranges_parse(account->allow_private, &tenants, err)) < 0)
        return r;
    const char *kind =
        reach_refusal(found.list[0], &(struct reach){ &outbound->opened, &tenants, &outbound->fleet, own });
    if (kind)
        return error_set(err, -EPERM, "%s resolves to %s", server.host, kind);
    if (is_proxied)
        return 0;

    char address[INET_ADDRSTRLEN];
    char entry[64];
    text_format(entry, sizeof(entry), "::%s:", inet_ntop(AF_INET, &found.list[0], address, sizeof(address)));
    *pin = curl_slist_append(NULL, entry);
    return *pin ? 0 : error_no_memory(err);
}

static size_t on_reply(char *bytes, size_t size, size_t count, void *reply)
{
    struct buffer *buffer = reply;
    return buffer->size + size * count <= REPLY_MAX_BYTES && buffer_append(buffer, bytes, size * count) == 0 ? count
                                                                                                             : 0;
}

static int on_socket(void *egress, curl_socket_t fd, curlsocktype purpose)
{
    (void)purpose;
    return egress_bind(egress, fd) < 0 ? CURL_SOCKOPT_ERROR : CURL_SOCKOPT_OK;
}

static int headers_list(const struct post *post, struct curl_slist **out, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(post->headers); i++) {
        if (!post->headers[i])
            continue;
        struct curl_slist *longer = curl_slist_append(*out, post->headers[i]);
        if (!longer)
            return error_no_memory(err);
        *out = longer;
    }
    return 0;
}

int outbound_post(const struct outbound *outbound, const struct post *post, struct buffer *reply, struct error *err)
{
    CLEANUP(curl_list_freep) struct curl_slist *pin = NULL;
    CLEANUP(curl_list_freep) struct curl_slist *headers = NULL;
    CLEANUP(curl_freep) CURL *curl = curl_easy_init();
    int r = curl ? server_pin(outbound, post->url, &pin, err) : error_no_memory(err);
    if (r == 0)
        r = headers_list(post, &headers, err);
    if (r < 0)
        return r;
    /* The environment's proxies count for nothing. */
    if (curl_easy_setopt(curl, CURLOPT_URL, post->url) != CURLE_OK ||
        curl_easy_setopt(curl, CURLOPT_PROXY, outbound->egress->upstream_proxy) != CURLE_OK ||
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "") != CURLE_OK)
        return error_no_memory(err);
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, pin);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, on_socket);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, outbound->egress);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, post->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_USERNAME, post->user);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, post->password);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, post->body);
    /* It replaces the host's bundle, but the same roots are still found in the host's directory. */
    if (outbound->extra_roots) {
        struct curl_blob roots = { outbound->extra_roots, strlen(outbound->extra_roots), CURL_BLOB_COPY };
        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &roots);
    }

    CURLcode code = curl_easy_perform(curl);
    if (code != CURLE_OK)
        return error_set(err, -EIO, "%s", curl_easy_strerror(code));
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

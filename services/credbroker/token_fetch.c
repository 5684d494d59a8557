/* The client credentials grant, through libcurl. */
#include "services/credbroker/oauth.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <jansson.h>
#include <string.h>

#define REQUEST_MS 10000L
#define REPLY_MAX_BYTES ((size_t)64 * 1024)
#define LIFE_UNSTATED_SECONDS 300
#define LIFE_MAX_SECONDS 3600

static void curl_text_freep(char **text)
{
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

int token_server_parse(const char *url, struct token_server *out)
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

/* Has libcurl connect to an address that we have checked, whatever it would resolve the name to itself. */
static int server_pin(const struct minter *minter, const char *url, struct curl_slist **pin, struct error *err)
{
    struct token_server server;
    struct addresses found = { 0 };
    CLEANUP(interfaces_freep) struct ifaddrs *own = NULL;
    if (token_server_parse(url, &server) < 0 || getifaddrs(&own) < 0)
        return error_errno(err, -EINVAL, "cannot check its address");
    int r = resolver_look_up_now(minter->egress->resolver, server.host, &found, err);
    bool is_proxied = *minter->egress->upstream_proxy;
    if (r < 0 || found.count == 0)
        return is_proxied ? 0 : error_set(err, -ENOENT, "%s has no address", server.host);
    const char *kind = reach_refusal(found.list[0], &minter->opened, own);
    if (kind)
        return error_set(err, -EPERM, "%s resolves to %s, which only the operator can open", server.host, kind);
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

/* Servers must take the client's login as Basic, but some take it only in the form. */
static int request_make(CURL *curl, const Bus__OAuth2Client *client, bool is_in_form, long *status, struct error *err)
{
    CLEANUP(curl_text_freep) char *id = curl_easy_escape(curl, client->client_id, 0);
    CLEANUP(curl_text_freep) char *secret = curl_easy_escape(curl, client->client_secret, 0);
    CLEANUP(curl_text_freep) char *scope = curl_easy_escape(curl, client->scope, 0);
    CLEANUP(buffer_clear) struct buffer form = { 0 };
    if (!id || !secret || !scope ||
        buffer_printf(&form, "grant_type=client_credentials%s%s", *scope ? "&scope=" : "", scope) < 0 ||
        (is_in_form && buffer_printf(&form, "&client_id=%s&client_secret=%s", id, secret) < 0))
        return error_no_memory(err);
    curl_easy_setopt(curl, CURLOPT_USERNAME, is_in_form ? NULL : id);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, is_in_form ? NULL : secret);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, (char *)form.data);
    CURLcode code = curl_easy_perform(curl);
    explicit_bzero(form.data, form.size);
    explicit_bzero(secret, strlen(secret));
    if (code != CURLE_OK)
        return error_set(err, -EIO, "%s", curl_easy_strerror(code));
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
    return 0;
}

int token_fetch(const struct minter *minter, const Bus__OAuth2Client *client, char out[TOKEN_SIZE], uint64_t *life_ms,
                struct error *err)
{
    CLEANUP(curl_list_freep) struct curl_slist *pin = NULL;
    CLEANUP(curl_freep) CURL *curl = curl_easy_init();
    CLEANUP(buffer_clear) struct buffer reply = { 0 };
    int r = curl ? server_pin(minter, client->token_url, &pin, err) : error_no_memory(err);
    if (r < 0)
        return r;
    /* The environment's proxies count for nothing, and redirects are not followed. */
    if (curl_easy_setopt(curl, CURLOPT_URL, client->token_url) != CURLE_OK ||
        curl_easy_setopt(curl, CURLOPT_PROXY, minter->egress->upstream_proxy) != CURLE_OK ||
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "") != CURLE_OK)
        return error_no_memory(err);
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, pin);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, REQUEST_MS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
    /* It replaces the host's bundle, but the same roots are still found in the host's directory. */
    if (minter->extra_roots) {
        struct curl_blob roots = { minter->extra_roots, strlen(minter->extra_roots), CURL_BLOB_COPY };
        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &roots);
    }

    long status = 0;
    r = request_make(curl, client, false, &status, err);
    if (r == 0 && (status == 400 || status == 401)) {
        buffer_consume(&reply, reply.size);
        r = request_make(curl, client, true, &status, err);
    }
    /* What the server says is left out: the guest reads our message, and the server may echo the login. */
    if (r == 0 && status != 200)
        r = error_set(err, -EIO, "it answered %ld", status);
    return r < 0 ? r : token_reply_parse((struct span){ reply.data, reply.size }, out, life_ms, err);
}

int token_reply_parse(struct span reply, char out[TOKEN_SIZE], uint64_t *life_ms, struct error *err)
{
    json_auto_t *document = json_loadb((const char *)reply.data, reply.size, 0, NULL);
    const char *token = json_string_value(json_object_get(document, "access_token"));
    if (!token || !*token || text_copy(out, TOKEN_SIZE, token) < 0)
        return error_set(err, -EBADMSG, "its answer has no access_token of at most %d bytes", TOKEN_SIZE - 1);

    /* Some servers write the number as a string. */
    const json_t *stated = json_object_get(document, "expires_in");
    uint64_t seconds = LIFE_UNSTATED_SECONDS;
    if (json_is_string(stated))
        text_to_u64(json_string_value(stated), UINT32_MAX, &seconds);
    double life = json_is_number(stated) ? json_number_value(stated) : (double)seconds;
    *life_ms = life <= 0 ? 0 : (uint64_t)(1000 * (life < LIFE_MAX_SECONDS ? life : LIFE_MAX_SECONDS));
    return 0;
}

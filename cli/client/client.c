#include "cli/client/client.h"

#include "cli/host/host.h"
#include "lib/cleanup.h"
#include "lib/service.h"
#include "lib/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <poll.h>
#include <string.h>

#define CONNECT_TIMEOUT_MS 10000L
#define RETRY_WINDOW_MS 30000
/* A server that has never answered is probably not there, and the user should hear so at once. */
#define FIRST_CONTACT_WINDOW_MS 1500
#define RETRY_DELAY_MIN_MS 20
#define RETRY_DELAY_MAX_MS 500

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void url_freep(CURLU **url)
{
    curl_url_cleanup(*url);
}

static void curl_text_freep(char **text)
{
    curl_free(*text);
}

static bool host_is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    const char *dot = strrchr(host, '.');
    return strcasecmp(dot ? dot + 1 : host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

static int url_set(struct client *client, const char *text, struct error *err)
{
    CLEANUP(url_freep) CURLU *url = curl_url();
    CLEANUP(curl_text_freep) char *host = NULL;
    bool is_http = text_after(text, "http://") || text_after(text, "https://");
    if (!is_http || strpbrk(text, "?#@") || curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK ||
        curl_url_get(url, CURLUPART_HOST, &host, 0) != CURLUE_OK ||
        text_copy(client->url, sizeof client->url, text) < 0)
        return error_refuse(err, ERROR_INVALID, "BERTH_URL must look like http://HOST:PORT, not \"%s\"", text);

    for (size_t length = strlen(client->url); client->url[length - 1] == '/'; length--)
        client->url[length - 1] = '\0';
    client->is_loopback = host_is_loopback(host);
    return 0;
}

static int key_set(struct client *client, const char *key, struct error *err)
{
    const char *end = key;
    while (isgraph((unsigned char)*end))
        end++;
    if (*end || text_copy(client->key, sizeof client->key, key) < 0)
        return error_refuse(err, ERROR_INVALID,
                            "BERTH_API_KEY is not a key: it is too long, or holds a space or a "
                            "control character; `berth env` prints this host's key");
    return 0;
}

static int access_find(struct client *client, struct error *err)
{
    const char *url = variable("BERTH_URL");
    const char *key = variable("BERTH_API_KEY");
    struct host_access local = { 0 };

    int r = url && key ? 0 : host_find_access(NULL, &local, err);
    if (r < 0 && !url)
        return r;
    r = url_set(client, url ? url : local.url, err);
    if (r < 0)
        return r;
    /* This host's key goes to no other server. */
    if (!key && strcmp(client->url, local.url) != 0)
        return error_refuse(err, ERROR_UNAUTHORIZED,
                            "BERTH_URL is set but BERTH_API_KEY is not; set both, as `berth env` does");
    return key_set(client, key ? key : local.key, err);
}

int client_open(struct client **out, struct error *err)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, -EIO, "cannot start libcurl");
    struct client settings = { 0 };
    int r = access_find(&settings, err);
    return r < 0 ? r : client_clone(&settings, out, err);
}

int client_clone(const struct client *client, struct client **out, struct error *err)
{
    CLEANUP(client_freep) struct client *clone = malloc(sizeof *clone);
    if (!clone)
        return error_no_memory(err);
    *clone = *client;
    clone->interrupt_fd = -1;
    clone->connections = curl_multi_init();
    if (!clone->connections)
        return error_no_memory(err);
    *out = TAKE(clone);
    return 0;
}

void client_freep(struct client **client)
{
    if (*client)
        curl_multi_cleanup((*client)->connections);
    free(TAKE(*client));
}

CURL *client_handle(const struct client *client, const char *path)
{
    CLEANUP(freep) char *url = NULL;
    if (asprintf(&url, "%s%s", client->url, path) < 0) {
        url = NULL;
        return NULL;
    }
    CURL *handle = curl_easy_init();
    if (!handle)
        return NULL;

    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "berth/" BERTH_VERSION);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (client->is_loopback)
        curl_easy_setopt(handle, CURLOPT_PROXY, "");
    const char *authorities = variable("SSL_CERT_FILE");
    if (authorities)
        curl_easy_setopt(handle, CURLOPT_CAINFO, authorities);
    return handle;
}

int client_explain(const struct client *client, CURLcode code, struct error *err)
{
    const char *cause = curl_easy_strerror(code);
    switch (code) {
    case CURLE_COULDNT_CONNECT:
        return error_refuse(err, ERROR_UNAVAILABLE,
                            "cannot connect to Berth at %s: is it up? Start it with `sudo berth up`, or correct "
                            "BERTH_URL",
                            client->url);
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_SEND_ERROR:
    case CURLE_SEND_FAIL_REWIND:
    case CURLE_RECV_ERROR:
        return error_refuse(err, ERROR_UNAVAILABLE, "lost the connection to Berth at %s: %s", client->url, cause);
    default:
        return error_set(err, -EIO, "cannot talk to Berth at %s: %s; check BERTH_URL", client->url, cause);
    }
}

bool client_retries(struct client *client, struct retry *retry, const struct error *err)
{
    if (err->kind != ERROR_UNAVAILABLE && err->kind != ERROR_RATE)
        return false;
    if (retry->delay_ms == 0)
        *retry = (struct retry){ deadline_in(client->was_reached ? RETRY_WINDOW_MS : FIRST_CONTACT_WINDOW_MS),
                                 RETRY_DELAY_MIN_MS };
    if (deadline_passed(retry->until)) {
        client->was_reached = false;
        return false;
    }

    /* An interruption cuts the wait short, and the next attempt reports it. */
    (void)deadline_poll(deadline_in(retry->delay_ms), client->interrupt_fd, POLLIN);
    retry->delay_ms = 2 * retry->delay_ms < RETRY_DELAY_MAX_MS ? 2 * retry->delay_ms : RETRY_DELAY_MAX_MS;
    return true;
}

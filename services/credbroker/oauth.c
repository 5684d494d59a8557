#include "services/credbroker/oauth.h"

#include "lib/cleanup.h"
#include "lib/seal.h"
#include "lib/text.h"

#include <curl/curl.h>
#include <jansson.h>

#define REQUEST_MS 10000L
#define LIFE_UNSTATED_SECONDS 300
#define LIFE_MAX_SECONDS 3600
#define MARGIN_MAX_MS 60000

struct login {
    const struct outbound *outbound;
    const Bus__OAuth2Client *client;
};

/* Servers must take the client's login as Basic, but some take it only in the form. Returns the status. */
static int request_make(const struct login *login, bool is_in_form, struct buffer *reply, struct error *err)
{
    CLEANUP(curl_text_freep) char *id = curl_easy_escape(NULL, login->client->client_id, 0);
    CLEANUP(curl_text_freep) char *secret = curl_easy_escape(NULL, login->client->client_secret, 0);
    CLEANUP(curl_text_freep) char *scope = curl_easy_escape(NULL, login->client->scope, 0);
    CLEANUP(plain_clear) struct buffer form = { 0 };
    if (!id || !secret || !scope ||
        buffer_printf(&form, "grant_type=client_credentials%s%s", *scope ? "&scope=" : "", scope) < 0 ||
        (is_in_form && buffer_printf(&form, "&client_id=%s&client_secret=%s", id, secret) < 0))
        return error_no_memory(err);
    struct post post = { login->client->token_url, (char *)form.data, .user = is_in_form ? NULL : id,
                         .password = is_in_form ? NULL : secret, .timeout_ms = REQUEST_MS };
    return outbound_post(login->outbound, &post, reply, err);
}

static int token_fetch(const void *login, void *out, uint64_t *keep_ms, struct error *err)
{
    CLEANUP(plain_clear) struct buffer reply = { 0 };
    int status = request_make(login, false, &reply, err);
    if (status == 400 || status == 401) {
        plain_clear(&reply);
        status = request_make(login, true, &reply, err);
    }
    if (status != 200)
        return status < 0 ? status : error_set(err, -EIO, "it answered %d", status);
    uint64_t life_ms = 0;
    int r = token_reply_parse((struct span){ reply.data, reply.size }, out, &life_ms, err);
    *keep_ms = life_ms - (life_ms / 2 < MARGIN_MAX_MS ? life_ms / 2 : MARGIN_MAX_MS);
    return r;
}

int oauth_token(const struct outbound *outbound, struct memo *tokens, const Bus__Secret *secret,
                const Bus__OAuth2Client *client, char out[TOKEN_SIZE], struct error *err)
{
    struct login login = { outbound, client };
    struct question question = { secret->id, secret->version, .ask = token_fetch, .context = &login };
    struct error failure = { 0 };
    if (memo_get(tokens, &question, out, &failure) < 0)
        return error_refuse(err, ERROR_UNAVAILABLE, "no token from its OAuth2 server: %s", failure.message);
    return 0;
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

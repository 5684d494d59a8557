#include "services/api/http/handshake.h"

#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/http/list.h"

#include <openssl/sha.h>
#include <string.h>

/* RFC 6455, section 4. */
#define KEY_HEADER "Sec-WebSocket-Key"
#define KEY_CHARACTERS 24
#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

bool handshake_is_requested(const struct http_exchange *http)
{
    return strcmp(http_method(http), "GET") == 0 && header_list_has(http_header(http, "Upgrade"), "websocket") &&
           header_list_has(http_header(http, "Connection"), "upgrade");
}

int handshake_check(const struct http_exchange *http, struct error *err)
{
    const char *key = http_header(http, KEY_HEADER);
    if (!handshake_is_requested(http))
        return error_refuse(err, ERROR_INVALID, "this route is a WebSocket: the request must ask for the upgrade");
    if (!header_list_has(http_header(http, "Sec-WebSocket-Version"), "13"))
        return error_refuse(err, ERROR_INVALID, "Sec-WebSocket-Version must be 13");
    if (!key || strlen(key) != KEY_CHARACTERS)
        return error_refuse(err, ERROR_INVALID, KEY_HEADER " must be 16 bytes in base64");
    return 0;
}

int handshake_accept(struct http_exchange *http, const char *protocol, http_upgrade_fn *run, void *context,
                     struct error *err)
{
    char challenge[KEY_CHARACTERS + sizeof(KEY_SUFFIX)];
    uint8_t hash[SHA_DIGEST_LENGTH];
    CLEANUP(buffer_clear) struct buffer proof = { 0 };
    text_format(challenge, sizeof(challenge), "%s" KEY_SUFFIX, http_header(http, KEY_HEADER));
    if (!SHA1((const uint8_t *)challenge, strlen(challenge), hash) || base64_encode(hash, sizeof(hash), &proof) < 0)
        return error_no_memory(err);

    int r = http_reply_upgrade(http, run, context, err);
    if (r >= 0)
        r = http_add_header(http, "Upgrade", "websocket", err);
    if (r >= 0)
        r = http_add_header(http, "Sec-WebSocket-Accept", (const char *)proof.data, err);
    if (r >= 0 && *protocol)
        r = http_add_header(http, HANDSHAKE_PROTOCOL_HEADER, protocol, err);
    return r;
}

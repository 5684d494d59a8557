#include "cli/client/handshake.h"

#include "cli/client/refusal.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/random.h"

#include <openssl/sha.h>
#include <string.h>

#define PROOF_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define PROOF_HEADER "Sec-WebSocket-Accept"
#define NONCE_BYTES 16
#define PART_MAX_BYTES ((size_t)64 * 1024)

static int proof_make(const struct buffer *nonce, struct buffer *out)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    uint8_t digest[SHA_DIGEST_LENGTH];
    if (buffer_printf(&text, "%s" PROOF_SUFFIX, (const char *)nonce->data) < 0 || !SHA1(text.data, text.size, digest))
        return -ENOMEM;
    return base64_encode(digest, sizeof digest, out);
}

int handshake_begin(struct handshake *handshake, const char *url, const char *key, const char *path, struct buffer *out,
                    struct error *err)
{
    *handshake = (struct handshake){ .url = url };
    http_parser_init(&handshake->parser, HTTP_RESPONSE);
    handshake->parser.data = handshake;

    const char *authority = strstr(url, "://") + strlen("://");
    const char *prefix = strchrnul(authority, '/');
    uint8_t random[NONCE_BYTES];
    random_fill(random, sizeof random);
    CLEANUP(buffer_clear) struct buffer nonce = { 0 };
    if (base64_encode(random, sizeof random, &nonce) < 0 || proof_make(&nonce, &handshake->proof) < 0 ||
        buffer_printf(out,
                      "GET %s%s HTTP/1.1\r\nHost: %.*s\r\nAuthorization: Bearer %s\r\nConnection: Upgrade\r\n"
                      "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n\r\n",
                      prefix, path, (int)(prefix - authority), authority, key, (const char *)nonce.data) < 0)
        return error_no_memory(err);
    return 0;
}

static int part_add(struct buffer *part, const char *bytes, size_t size)
{
    return part->size + size > PART_MAX_BYTES || buffer_append(part, bytes, size) < 0 ? -1 : 0;
}

static int header_end(http_parser *parser)
{
    struct handshake *handshake = parser->data;
    struct buffer *name = &handshake->name;
    struct buffer *value = &handshake->value;
    if (name->size == strlen(PROOF_HEADER) && strncasecmp((const char *)name->data, PROOF_HEADER, name->size) == 0)
        handshake->is_proved =
            value->size == handshake->proof.size && memcmp(value->data, handshake->proof.data, value->size) == 0;
    buffer_clear(name);
    buffer_clear(value);
    return 0;
}

static int on_name(http_parser *parser, const char *bytes, size_t size)
{
    struct handshake *handshake = parser->data;
    if (handshake->value.block)
        header_end(parser);
    return part_add(&handshake->name, bytes, size);
}

static int on_value(http_parser *parser, const char *bytes, size_t size)
{
    struct handshake *handshake = parser->data;
    /* Even an empty value leaves a block, by which on_name() knows that a new header begins. */
    return buffer_reserve(&handshake->value, 1) ? part_add(&handshake->value, bytes, size) : -1;
}

static int on_body(http_parser *parser, const char *bytes, size_t size)
{
    struct handshake *handshake = parser->data;
    return part_add(&handshake->body, bytes, size);
}

static int on_complete(http_parser *parser)
{
    struct handshake *handshake = parser->data;
    handshake->is_complete = true;
    http_parser_pause(parser, 1);
    return 0;
}

int handshake_take(struct handshake *handshake, struct buffer *in, struct error *err)
{
    static const http_parser_settings settings = {
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = header_end,
        .on_body = on_body,
        .on_message_complete = on_complete,
    };
    http_parser *parser = &handshake->parser;
    buffer_consume(in, http_parser_execute(parser, &settings, (const char *)in->data, in->size));
    if (!handshake->is_complete && HTTP_PARSER_ERRNO(parser) == HPE_OK)
        return 0;
    if (handshake->is_complete && parser->status_code == HTTP_STATUS_SWITCHING_PROTOCOLS && handshake->is_proved)
        return 0;

    json_auto_t *body = json_loadb((const char *)handshake->body.data, handshake->body.size, 0, NULL);
    return refusal_of_reply(handshake->url, parser->status_code, body, err);
}

void handshake_clear(struct handshake *handshake)
{
    buffer_clear(&handshake->proof);
    buffer_clear(&handshake->name);
    buffer_clear(&handshake->value);
    buffer_clear(&handshake->body);
}

#include "services/vmm-worker/driver/firecracker_reply.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"

#include <http_parser.h>
#include <stdbool.h>

static int on_body(http_parser *parser, const char *bytes, size_t size)
{
    return buffer_append(parser->data, bytes, size);
}

static int on_complete(http_parser *parser)
{
    http_parser_pause(parser, 1);
    return 0;
}

int firecracker_reply_parse(const char *bytes, size_t size, struct firecracker_reply *out)
{
    static const http_parser_settings settings = { .on_body = on_body, .on_message_complete = on_complete };
    if (size == 0)
        return -EAGAIN;

    CLEANUP(buffer_clear) struct buffer body = { 0 };
    http_parser parser = { .data = &body };
    http_parser_init(&parser, HTTP_RESPONSE);
    bool is_full = size >= FIRECRACKER_REPLY_MAX_BYTES;
    http_parser_execute(&parser, &settings, bytes, is_full ? FIRECRACKER_REPLY_MAX_BYTES : size);
    if (HTTP_PARSER_ERRNO(&parser) == HPE_OK)
        return is_full ? -EMSGSIZE : -EAGAIN;
    if (HTTP_PARSER_ERRNO(&parser) != HPE_PAUSED)
        return -EBADMSG;

    out->status = parser.status_code;
    out->body = body.size > 0 ? json_loadb((const char *)body.data, body.size, 0, NULL) : NULL;
    return 0;
}

void firecracker_reply_clear(struct firecracker_reply *reply)
{
    json_decref(TAKE(reply->body));
}

int firecracker_greeting_parse(const char *bytes, size_t size)
{
    static const char start[] = "OK ";
    const size_t start_size = sizeof start - 1;

    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '\n')
            return i > start_size && i == size - 1 ? 0 : -EBADMSG;
        bool fits = i < start_size ? bytes[i] == start[i] : bytes[i] >= '0' && bytes[i] <= '9';
        if (!fits || i == FIRECRACKER_GREETING_MAX_BYTES - 1)
            return -EBADMSG;
    }
    return -EAGAIN;
}

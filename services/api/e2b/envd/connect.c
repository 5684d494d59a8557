#include "services/api/e2b/envd/connect.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/e2b/failure.h"
#include "services/api/http/json_text.h"
#include "services/api/json/field.h"

#include <arpa/inet.h>
#include <string.h>

#define TIMEOUT_HEADER "Connect-Timeout-Ms"
#define TIMEOUT_MAX_MS 9999999999ULL
#define KEEPALIVE_MAX_S 90

enum frame_flags { FRAME_MESSAGE = 0, FRAME_END = 2 };

bool connect_is_call(const struct http_exchange *http)
{
    return text_after(http_path(http), "/process.Process/") || text_after(http_path(http), "/filesystem.Filesystem/");
}

bool connect_is_stream(const struct http_exchange *http)
{
    const char *type = http_header(http, "Content-Type");
    return type && text_after(type, "application/connect+");
}

int connect_timeout_ms(const struct http_exchange *http, uint64_t *out, struct error *err)
{
    const char *text = http_header(http, TIMEOUT_HEADER);
    *out = 0;
    if (text && text_to_u64(text, TIMEOUT_MAX_MS, out) < 0)
        return field_refuse(err, TIMEOUT_HEADER, "must be a number of at most 10 digits");
    return 0;
}

struct deadline connect_keepalive_due(const struct http_exchange *http)
{
    const char *text = http_header(http, "Keepalive-Ping-Interval");
    uint64_t seconds = 0;
    if (!text || text_to_u64(text, KEEPALIVE_MAX_S, &seconds) < 0 || seconds == 0)
        seconds = KEEPALIVE_MAX_S;
    return deadline_in(seconds * 1000);
}

int connect_frame_read(struct reader *in, json_t **out, struct error *err)
{
    struct reader rest = *in;
    uint32_t flags, size_bytes;
    struct span message;
    if (!reader_big_endian(&rest, 1, &flags) || !reader_big_endian(&rest, 4, &size_bytes))
        return -EAGAIN;
    if (flags != FRAME_MESSAGE)
        return error_refuse(err, ERROR_INVALID, "a frame has the flags %u: only plain JSON messages are taken", flags);
    if (size_bytes > CONNECT_MESSAGE_MAX_BYTES)
        return error_refuse(err, ERROR_TOO_LARGE, "a message is larger than %zu bytes", CONNECT_MESSAGE_MAX_BYTES);
    if (!reader_span(&rest, size_bytes, &message))
        return -EAGAIN;
    int r = json_text_parse(message, out, err);
    if (r == 0)
        *in = rest;
    return r;
}

static int append_frame(struct buffer *out, enum frame_flags flags, json_t *message)
{
    CLEANUP(json_decrefp) json_t *owned = message;
    const uint8_t head[5] = { flags };
    size_t start = out->size;
    if (buffer_append(out, head, sizeof(head)) < 0 || json_text_append(out, owned) < 0)
        return -ENOMEM;
    uint32_t size_bytes = htonl((uint32_t)(out->size - start - sizeof(head)));
    memcpy(&out->data[start + 1], &size_bytes, sizeof(size_bytes));
    return 0;
}

int connect_append(struct buffer *out, json_t *message)
{
    return append_frame(out, FRAME_MESSAGE, message);
}

int connect_append_end(struct buffer *out, const struct error *failure)
{
    return append_frame(out, FRAME_END,
                        failure ? json_pack("{so}", "error", e2b_failure_to_connect_json(failure)) : json_object());
}

int connect_reply_stream(struct http_exchange *http, http_source_fn *source, void *context, struct error *err)
{
    int r = http_reply_stream(http, 200, CONNECT_STREAM_TYPE, HTTP_SIZE_UNKNOWN, source, context, err);
    /* Or nginx, in front, would hold frames back. */
    return r < 0 ? r : http_add_header(http, "X-Accel-Buffering", "no", err);
}

int connect_reply_empty(struct http_exchange *http, struct error *err)
{
    return http_reply(http, 200, "application/json", "{}", 2, err);
}

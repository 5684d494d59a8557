#include "services/api/proxy/upstream.h"

#include <string.h>
#include <sys/param.h>

/* What on_headers_complete returns for a message that has no body, whatever its headers say. */
#define SKIP_BODY 1

static void start_message(struct upstream *reply)
{
    http_parser_init(&reply->parser, HTTP_RESPONSE);
    reply->parser.data = reply;
    buffer_consume(&reply->headers, reply->headers.size);
    reply->is_in_value = false;
}

void upstream_init(struct upstream *reply, bool answers_head)
{
    *reply = (struct upstream){ .answers_head = answers_head };
    start_message(reply);
}

void upstream_clear(struct upstream *reply)
{
    buffer_clear(&reply->headers);
    buffer_clear(&reply->body);
}

/* A name or a value may come in several pieces. It ends when one of the other sort begins. */
static int add_piece(struct upstream *reply, bool is_value, const char *piece, size_t size)
{
    if (reply->has_head)
        return 0;
    if (memchr(piece, '\0', size) || (is_value != reply->is_in_value && buffer_append(&reply->headers, "", 1) < 0))
        return -1;
    reply->is_in_value = is_value;
    return buffer_append(&reply->headers, piece, size);
}

static int on_name(http_parser *parser, const char *piece, size_t size)
{
    return add_piece(parser->data, false, piece, size);
}

static int on_value(http_parser *parser, const char *piece, size_t size)
{
    return add_piece(parser->data, true, piece, size);
}

static int on_head(http_parser *parser)
{
    struct upstream *reply = parser->data;
    unsigned status = parser->status_code;
    if (status < 100 || status > 599 || add_piece(reply, false, "", 0) < 0)
        return -1;
    if (status < 200 && status != 101)
        return SKIP_BODY;

    reply->has_head = true;
    reply->status = status;
    reply->size_bytes = parser->flags & F_CONTENTLENGTH ? parser->content_length : HTTP_SIZE_UNKNOWN;
    return reply->answers_head || status == 101 || status == 204 || status == 304 ? SKIP_BODY : 0;
}

static int on_body(http_parser *parser, const char *piece, size_t size)
{
    struct upstream *reply = parser->data;
    return buffer_append(&reply->body, piece, size);
}

static int on_end(http_parser *parser)
{
    struct upstream *reply = parser->data;
    reply->is_whole = reply->has_head;
    http_parser_pause(parser, 1);
    return 0;
}

/* Parses up to the end of the bytes or of a message, and returns how many it used. */
static ssize_t parse(struct upstream *reply, const uint8_t *bytes, size_t size, struct error *err)
{
    static const http_parser_settings settings = {
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };

    size_t used = http_parser_execute(&reply->parser, &settings, (const char *)bytes, size);
    enum http_errno result = HTTP_PARSER_ERRNO(&reply->parser);
    if (result != HPE_OK && result != HPE_PAUSED)
        return error_set(err, -EPROTO, "the server in the sandbox sent a reply that is not valid HTTP (%s)",
                         http_errno_name(result));
    if (result == HPE_PAUSED && !reply->is_whole)
        start_message(reply);
    return (ssize_t)used;
}

static int feed_end(struct upstream *reply, struct error *err)
{
    if (!reply->is_whole && (parse(reply, NULL, 0, err) < 0 || !reply->is_whole))
        return error_set(err, -EPROTO, "the server in the sandbox closed the connection before its reply was whole");
    return 0;
}

int upstream_feed(struct upstream *reply, struct span bytes, struct error *err)
{
    if (bytes.size == 0)
        return feed_end(reply, err);

    struct reader rest = reader_of(bytes.data, bytes.size);
    while (rest.left > 0 && !reply->is_whole) {
        size_t size = reply->has_head ? rest.left : MIN(rest.left, UPSTREAM_HEAD_MAX_BYTES - reply->head_bytes);
        if (size == 0)
            return error_set(err, -EPROTO, "the server in the sandbox sent more than %zu bytes of headers",
                             UPSTREAM_HEAD_MAX_BYTES);
        ssize_t used = parse(reply, rest.next, size, err);
        if (used < 0)
            return (int)used;
        reply->head_bytes += (size_t)used;
        reader_skip(&rest, (size_t)used);
    }
    if (reply->status == 101 && buffer_append(&reply->body, rest.next, rest.left) < 0)
        return error_no_memory(err);
    return 0;
}

static const char *next_text(struct reader *texts)
{
    const char *text = (const char *)texts->next;
    reader_seek(texts, '\0');
    return reader_skip(texts, 1) ? text : NULL;
}

int upstream_each_header(const struct upstream *reply, http_visit_fn *visit, void *context)
{
    struct reader texts = reader_of(reply->headers.data, reply->headers.size);
    for (;;) {
        const char *name = next_text(&texts);
        const char *value = next_text(&texts);
        if (!name || !value)
            return 0;
        int r = visit(context, name, value);
        if (r < 0)
            return r;
    }
}

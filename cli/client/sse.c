#include "cli/client/sse.h"

#include "lib/text.h"

#include <errno.h>
#include <string.h>

/* Takes the bytes before the next `delimiter`, and then that too. Returns whether there was one. */
static bool take_until(struct reader *in, uint8_t delimiter, struct span *before)
{
    struct reader end = *in;
    reader_seek(&end, delimiter);
    return reader_span(in, in->left - end.left, before) && reader_skip(in, 1);
}

static int append_bounded(struct buffer *buffer, struct span bytes)
{
    return buffer->size + bytes.size > SSE_MAX_BYTES ? -EMSGSIZE : buffer_append(buffer, bytes.data, bytes.size);
}

static bool span_is(struct span span, const char *text)
{
    return span.size == strlen(text) && memcmp(span.data, text, span.size) == 0;
}

static int id_parse(struct span value, uint64_t *id)
{
    char digits[24] = "";
    if (value.size == 0 || value.size >= sizeof digits || memchr(value.data, '\0', value.size))
        return -EINVAL;
    memcpy(digits, value.data, value.size);
    return text_to_u64(digits, INT64_MAX, id) < 0 ? -EINVAL : 0;
}

static int field_take(struct sse_parser *parser, struct reader line)
{
    struct span name = { 0 };
    (void)take_until(&line, ':', &name);
    if (line.left > 0 && line.next[0] == ' ')
        (void)reader_skip(&line, 1);
    struct span value = { line.next, line.left };

    if (span_is(name, "id"))
        return id_parse(value, &parser->id);
    if (!span_is(name, "data"))
        return 0;
    int r = append_bounded(&parser->data, value);
    return r < 0 ? r : buffer_append(&parser->data, "\n", 1);
}

int sse_parser_next(struct sse_parser *parser, struct reader *in, struct sse_event *out)
{
    if (parser->is_handed_out) {
        buffer_consume(&parser->data, parser->data.size);
        parser->id = 0;
        parser->is_handed_out = false;
    }

    while (in->left > 0) {
        struct span piece = { 0 };
        bool ends_line = take_until(in, '\n', &piece);
        int r = append_bounded(&parser->line, piece);
        if (r < 0)
            return r;
        if (!ends_line)
            break;

        size_t length = parser->line.size;
        if (length > 0 && parser->line.data[length - 1] == '\r')
            length--;
        r = length > 0 ? field_take(parser, reader_of(parser->line.data, length)) : 0;
        buffer_consume(&parser->line, parser->line.size);
        if (r < 0)
            return r;

        if (length == 0 && parser->data.size > 0) {
            *out = (struct sse_event){ .data = { parser->data.data, parser->data.size - 1 }, .id = parser->id };
            parser->is_handed_out = true;
            return 0;
        }
    }
    return -EAGAIN;
}

void sse_parser_clear(struct sse_parser *parser)
{
    buffer_clear(&parser->line);
    buffer_clear(&parser->data);
    *parser = (struct sse_parser){ 0 };
}

#include "services/gateway/proxy/http.h"

#include "lib/cleanup.h"

#include <ctype.h>
#include <string.h>

/* While a head is parsed. Its pieces are terminated only afterwards, since the parser needs what follows them. */
struct head_parse {
    struct message *message;
    bool is_bodiless;
    size_t end_count;
    char *ends[2 * HEAD_FIELDS_MAX + 1];
};

static char *piece_note(http_parser *parser, const char *at, size_t size)
{
    struct head_parse *parse = parser->data;
    if (parse->end_count == ARRAY_SIZE(parse->ends))
        return NULL;
    parse->ends[parse->end_count++] = (char *)at + size;
    return (char *)at;
}

static struct field *field_add(struct message *message, const char *name)
{
    struct field field = { .name = name };
    if (buffer_append(&message->fields_memory, &field, sizeof(field)) < 0)
        return NULL;
    message->fields = (struct field *)message->fields_memory.data;
    return &message->fields[message->field_count++];
}

static int on_start(http_parser *parser, const char *at, size_t size)
{
    struct message *message = ((struct head_parse *)parser->data)->message;
    message->start = piece_note(parser, at, size);
    return !message->start;
}

static int on_name(http_parser *parser, const char *at, size_t size)
{
    /* Debian builds the parser to allow a space in a name, by which "Content-Length : 5" would hide. */
    const char *name = memchr(at, ' ', size) ? NULL : piece_note(parser, at, size);
    return !name || !field_add(((struct head_parse *)parser->data)->message, name);
}

static int on_value(http_parser *parser, const char *at, size_t size)
{
    static char empty[] = "";
    struct message *message = ((struct head_parse *)parser->data)->message;
    struct field *field = &message->fields[message->field_count - 1];
    if (field->value)
        return 1;
    while (size > 0 && isblank((unsigned char)at[size - 1]))
        size--;
    field->value = size > 0 ? piece_note(parser, at, size) : empty;
    return !field->value;
}

static int on_head_end(http_parser *parser)
{
    const struct head_parse *parse = parser->data;
    struct message *message = parse->message;
    unsigned status = parser->status_code;
    bool is_response = parser->type == HTTP_RESPONSE;
    bool is_bodiless = is_response && (parse->is_bodiless || status < 200 || status == 204 || status == 304);

    if (is_bodiless)
        message->framing = FRAMING_NONE;
    else if (parser->flags & F_CHUNKED)
        message->framing = FRAMING_CHUNKS;
    else if (parser->flags & F_CONTENTLENGTH)
        message->framing = FRAMING_LENGTH;
    else
        message->framing = is_response ? FRAMING_UNTIL_CLOSE : FRAMING_NONE;
    message->length = parser->content_length;
    bool says_keep =
        parser->http_minor > 0 ? !(parser->flags & F_CONNECTION_CLOSE) : (parser->flags & F_CONNECTION_KEEP_ALIVE) != 0;
    message->keeps_alive = says_keep && message->framing != FRAMING_UNTIL_CLOSE;
    return is_bodiless;
}

static int on_head_only(http_parser *parser)
{
    ((struct head_parse *)parser->data)->message->is_whole = true;
    return 0;
}

/* The size of the head at the start of the bytes, or 0 while it is incomplete. Every line must end in CRLF, and
 * none may continue another or hold a control character. */
static int head_measure(struct span bytes, size_t *size, struct error *err)
{
    struct reader in = reader_of(bytes.data, bytes.size < HEAD_MAX_BYTES ? bytes.size : HEAD_MAX_BYTES);
    size_t column = 0;
    uint32_t before = 0;
    *size = 0;
    for (uint32_t c; reader_big_endian(&in, 1, &c); before = c) {
        bool is_stray = (c == '\n') != (before == '\r') || (iscntrl((int)c) && !strchr("\t\r\n", (int)c)) || c == 0;
        if (is_stray || (column == 0 && isblank((int)c)))
            return error_refuse(err, ERROR_INVALID, "its head has a folded line, a bare line end or a control byte");
        if (c == '\n' && column == 1) {
            *size = (size_t)(in.next - bytes.data);
            return 0;
        }
        column = c == '\n' ? 0 : column + 1;
    }
    if (bytes.size >= HEAD_MAX_BYTES)
        return error_refuse(err, ERROR_TOO_LARGE, "its head is larger than %zu bytes", HEAD_MAX_BYTES);
    return 0;
}

static int framing_check(const struct message *message, struct error *err)
{
    const struct field *coding = message_field(message, "Transfer-Encoding");
    if (message->parser.http_major != 1)
        return error_refuse(err, ERROR_INVALID, "it is not HTTP/1");
    if (coding && (strcasecmp(coding->value, "chunked") != 0 || message_count(message, coding->name) > 1 ||
                   !(message->parser.flags & F_CHUNKED) || message_field(message, "Content-Length") ||
                   message->parser.http_minor == 0))
        return error_refuse(err, ERROR_INVALID, "its framing is ambiguous");
    return 0;
}

int message_read_head(struct message *message, enum expectation expected, struct buffer *in, struct error *err)
{
    static const http_parser_settings settings = {
        .on_url = on_start,
        .on_status = on_start,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head_end,
        .on_message_complete = on_head_only,
    };
    /* Some clients send an empty line after a body. */
    while (in->size >= 2 && memcmp(in->data, "\r\n", 2) == 0)
        buffer_consume(in, 2);
    size_t size;
    int r = head_measure((struct span){ in->data, in->size }, &size, err);
    if (r < 0 || size == 0)
        return r;

    message_clear(message);
    if (buffer_append(&message->text, in->data, size) < 0)
        return error_no_memory(err);
    buffer_consume(in, size);
    struct head_parse parse;
    parse.message = message;
    parse.is_bodiless = expected == EXPECT_BODILESS_RESPONSE;
    parse.end_count = 0;
    http_parser_init(&message->parser, expected == EXPECT_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE);
    message->parser.data = &parse;
    size_t parsed = http_parser_execute(&message->parser, &settings, (const char *)message->text.data, size);
    message->parser.data = NULL;
    if (parsed != size || HTTP_PARSER_ERRNO(&message->parser) != HPE_OK) {
        message->field_count = 0;
        return error_refuse(err, ERROR_INVALID, "its head is malformed or has more than %d fields: %s", HEAD_FIELDS_MAX,
                            http_errno_description(HTTP_PARSER_ERRNO(&message->parser)));
    }
    for (size_t i = 0; i < parse.end_count; i++)
        *parse.ends[i] = '\0';
    r = framing_check(message, err);
    return r < 0 ? r : 1;
}

static int on_body(http_parser *parser, const char *at, size_t size)
{
    return buffer_append(parser->data, at, size);
}

static int on_body_end(http_parser *parser)
{
    http_parser_pause(parser, 1);
    return 0;
}

int message_read_body(struct message *message, struct buffer *in, size_t max_bytes, bool has_ended, struct buffer *body,
                      struct error *err)
{
    static const http_parser_settings settings = { .on_body = on_body, .on_message_complete = on_body_end };
    /* To the parser, no bytes means the end of the input. */
    if (message->is_whole || (in->size == 0 && !has_ended))
        return 0;
    size_t size = in->size < max_bytes ? in->size : max_bytes;
    message->parser.data = body;
    size_t parsed = http_parser_execute(&message->parser, &settings, (const char *)in->data, size);
    enum http_errno status = HTTP_PARSER_ERRNO(&message->parser);
    message->is_whole = status == HPE_PAUSED;
    if (!message->is_whole && (status != HPE_OK || size == 0))
        return error_refuse(err, ERROR_INVALID, "its body is malformed or cut short");
    buffer_consume(in, parsed);
    return 0;
}

static void field_clear(struct field *field)
{
    if (!field->is_ours)
        return;
    explicit_bzero(field->value, strlen(field->value));
    free(field->value);
}

void message_clear(struct message *message)
{
    for (size_t i = 0; i < message->field_count; i++)
        field_clear(&message->fields[i]);
    buffer_clear(&message->text);
    buffer_clear(&message->fields_memory);
    *message = (struct message){ 0 };
}

const char *message_method(const struct message *message)
{
    return http_method_str(message->parser.method);
}

struct field *message_field(const struct message *message, const char *name)
{
    for (size_t i = 0; i < message->field_count; i++)
        if (strcasecmp(message->fields[i].name, name) == 0)
            return &message->fields[i];
    return NULL;
}

size_t message_count(const struct message *message, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < message->field_count; i++)
        count += strcasecmp(message->fields[i].name, name) == 0;
    return count;
}

void message_remove(struct message *message, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < message->field_count; i++) {
        if (strcasecmp(message->fields[i].name, name) == 0)
            field_clear(&message->fields[i]);
        else
            message->fields[kept++] = message->fields[i];
    }
    message->field_count = kept;
    message->fields_memory.size = kept * sizeof(struct field);
}

int field_replace(struct field *field, const char *value)
{
    /* The name is copied behind the value, since its source may not last. */
    char *both = malloc(strlen(value) + strlen(field->name) + 2);
    if (!both)
        return -ENOMEM;
    char *name = mempcpy(both, value, strlen(value) + 1);
    memcpy(name, field->name, strlen(field->name) + 1);
    field_clear(field);
    *field = (struct field){ name, both, true };
    return 0;
}

int message_set(struct message *message, const char *name, const char *value)
{
    struct field wanted = { .name = name };
    if (field_replace(&wanted, value) < 0)
        return -ENOMEM;
    message_remove(message, wanted.name);
    struct field *field = field_add(message, NULL);
    if (field)
        *field = wanted;
    else
        field_clear(&wanted);
    return field ? 0 : -ENOMEM;
}

static int text_append(struct buffer *out, const char *text)
{
    return buffer_append(out, text, strlen(text));
}

int message_write_head(const struct message *message, struct buffer *out)
{
    const http_parser *parser = &message->parser;
    const char *start = message->start ? message->start : "";
    int r = parser->type == HTTP_REQUEST
                ? buffer_printf(out, "%s %s HTTP/1.%u\r\n", message_method(message), start, parser->http_minor)
                : buffer_printf(out, "HTTP/1.%u %03u %s\r\n", parser->http_minor, parser->status_code, start);
    for (size_t i = 0; i < message->field_count; i++)
        if (text_append(out, message->fields[i].name) < 0 || text_append(out, ": ") < 0 ||
            text_append(out, message->fields[i].value) < 0 || text_append(out, "\r\n") < 0)
            return -ENOMEM;
    return r < 0 ? r : text_append(out, "\r\n");
}

int message_write_body(const struct message *message, struct span bytes, bool is_last, struct buffer *out)
{
    if (message->framing != FRAMING_CHUNKS)
        return buffer_append(out, bytes.data, bytes.size);
    if (bytes.size > 0 && (buffer_printf(out, "%zx\r\n", bytes.size) < 0 ||
                           buffer_append(out, bytes.data, bytes.size) < 0 || text_append(out, "\r\n") < 0))
        return -ENOMEM;
    return is_last ? text_append(out, "0\r\n\r\n") : 0;
}

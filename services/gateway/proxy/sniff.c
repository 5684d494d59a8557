#include "services/gateway/proxy/sniff.h"

#include "lib/cidr.h"
#include "lib/text.h"

#include <ctype.h>
#include <string.h>

#define RECORD_FIRST 20
#define RECORD_HANDSHAKE 22
#define RECORD_LAST 23
#define METHOD_MAX_BYTES 64
#define MESSAGE_CLIENT_HELLO 1
#define EXTENSION_SERVER_NAME 0
#define EXTENSION_ALPN 16
#define VERSION_AND_RANDOM_BYTES 34

static bool span_is(struct span span, const char *text)
{
    return span.size == strlen(text) && memcmp(span.data, text, span.size) == 0;
}

/* Exactly one name: with two, we and the server might each take another. */
static bool server_name_read(struct span extension, struct sniffed *out)
{
    struct reader outer = reader_of(extension.data, extension.size);
    struct span list, name;
    uint32_t type;
    if (!reader_counted(&outer, 2, &list) || outer.left > 0)
        return false;
    struct reader in = reader_of(list.data, list.size);
    if (!reader_big_endian(&in, 1, &type) || type != 0 || !reader_counted(&in, 2, &name) || in.left > 0)
        return false;
    if (host_name_normalize((const char *)name.data, name.size, out->name) == 0)
        return true;

    /* The standard forbids an address here, but some clients send one. */
    char text[INET6_ADDRSTRLEN];
    struct cidr address;
    return text_format(text, sizeof(text), "%.*s", (int)name.size, name.data) == 0 && strlen(text) == name.size &&
           !strchr(text, '/') && cidr_parse(text, &address) == 0;
}

static bool protocols_read(struct span extension, struct sniffed *out)
{
    struct reader outer = reader_of(extension.data, extension.size);
    struct span list, protocol;
    if (!reader_counted(&outer, 2, &list))
        return false;
    out->refuses_http1 = true;
    for (struct reader in = reader_of(list.data, list.size); reader_counted(&in, 1, &protocol);)
        if (span_is(protocol, "http/1.1") || span_is(protocol, "http/1.0"))
            out->refuses_http1 = false;
    return true;
}

static bool hello_read(struct span hello, struct sniffed *out)
{
    struct reader in = reader_of(hello.data, hello.size);
    struct span session, suites, compressions;
    struct span extensions = { 0 };
    if (!reader_skip(&in, VERSION_AND_RANDOM_BYTES) || !reader_counted(&in, 1, &session) ||
        !reader_counted(&in, 2, &suites) || !reader_counted(&in, 1, &compressions) ||
        (in.left > 0 && !reader_counted(&in, 2, &extensions)) || in.left > 0)
        return false;

    bool has_name = false;
    for (in = reader_of(extensions.data, extensions.size); in.left > 0;) {
        uint32_t type;
        struct span body;
        if (!reader_big_endian(&in, 2, &type) || !reader_counted(&in, 2, &body))
            return false;
        if (type == EXTENSION_SERVER_NAME && (has_name || !server_name_read(body, out)))
            return false;
        if (type == EXTENSION_ALPN && !protocols_read(body, out))
            return false;
        has_name |= type == EXTENSION_SERVER_NAME;
    }
    return true;
}

/* A hello may be spread over any number of records. */
static enum protocol tls_sniff(struct span bytes, struct sniffed *out)
{
    uint8_t joined[SNIFF_MAX_BYTES];
    size_t size = 0;
    struct reader records = reader_of(bytes.data, bytes.size < sizeof(joined) ? bytes.size : sizeof(joined));
    for (;;) {
        uint32_t type;
        struct span fragment, hello;
        if (!reader_big_endian(&records, 1, &type) || !reader_skip(&records, 2) ||
            !reader_counted(&records, 2, &fragment))
            return bytes.size >= SNIFF_MAX_BYTES ? PROTOCOL_TLS_BROKEN : PROTOCOL_TLS_PARTIAL;
        if (type != RECORD_HANDSHAKE || fragment.size == 0)
            return PROTOCOL_TLS_BROKEN;
        memcpy(joined + size, fragment.data, fragment.size);
        size += fragment.size;

        struct reader message = reader_of(joined, size);
        if (!reader_big_endian(&message, 1, &type) || type != MESSAGE_CLIENT_HELLO)
            return PROTOCOL_TLS_BROKEN;
        if (reader_counted(&message, 3, &hello))
            return hello_read(hello, out) ? PROTOCOL_TLS : PROTOCOL_TLS_BROKEN;
    }
}

/* Anything that a lenient server could take for a request counts as one, and then meets our strict reader. */
static enum protocol text_sniff(struct span bytes)
{
    static const char version[] = "HTTP/";
    struct reader in = reader_of(bytes.data, bytes.size);
    size_t method_size = 0;
    bool has_text = false;
    bool has_method = false;
    bool follows_blank = false;
    for (uint32_t c; reader_big_endian(&in, 1, &c); follows_blank = isspace((int)c)) {
        struct reader ahead = in;
        struct span rest;
        if (follows_blank && has_text && toupper((int)c) == version[0] &&
            reader_span(&ahead, strlen(version) - 1, &rest) &&
            strncasecmp((const char *)rest.data, version + 1, rest.size) == 0)
            return PROTOCOL_HTTP;
        has_method |= has_text && isspace((int)c);
        method_size += !has_method && !isspace((int)c);
        if ((c == '\n' && has_text) || method_size > METHOD_MAX_BYTES || (iscntrl((int)c) && !isspace((int)c)) ||
            (!has_text && !isascii((int)c)))
            return PROTOCOL_OTHER;
        has_text |= !isspace((int)c);
    }
    return bytes.size >= SNIFF_MAX_BYTES ? PROTOCOL_HTTP : PROTOCOL_UNCLEAR;
}

/* SSL 2's form of the hello has no name, and some servers still take it. */
static enum protocol old_hello_sniff(struct span bytes)
{
    struct reader in = reader_of(bytes.data, bytes.size);
    uint32_t type_and_major;
    if (!reader_skip(&in, 2) || !reader_big_endian(&in, 2, &type_and_major))
        return PROTOCOL_UNCLEAR;
    return type_and_major == (MESSAGE_CLIENT_HELLO << 8 | 3) ? PROTOCOL_TLS_BROKEN : PROTOCOL_OTHER;
}

struct sniffed sniff(struct span bytes)
{
    struct sniffed out = { PROTOCOL_UNCLEAR };
    uint8_t first = bytes.size > 0 ? bytes.data[0] : 0;
    /* Records of any type, since servers pass over an alert that comes before the hello. */
    if (first >= RECORD_FIRST && first <= RECORD_LAST && (bytes.size == 1 || bytes.data[1] == 3))
        out.protocol = tls_sniff(bytes, &out);
    else
        out.protocol = isascii(first) ? text_sniff(bytes) : old_hello_sniff(bytes);
    return out;
}

#include "services/gateway/proxy/inject.h"

#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <ctype.h>
#include <event2/http.h>
#include <jansson.h>
#include <string.h>

/* RFC 2046's, but for those that servers take for separators or comments. */
#define BOUNDARY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789'+_-./:=?"

/* Each function here returns 1 if it found a place, 0 if none, or a negative errno. Without a secret it only looks. */
struct swap {
    const Bus__Grant *grant;
    const char *secret;
};

/* `out` is terminated. */
static int bytes_replace(struct span whole, const uint8_t *at, size_t size, const char *text, struct buffer *out)
{
    size_t before = (size_t)(at - whole.data);
    if (buffer_append(out, whole.data, before) < 0 || buffer_append(out, text, strlen(text)) < 0 ||
        buffer_append(out, at + size, whole.size - before - size) < 0 || buffer_printf(out, "%s", "") < 0)
        return -ENOMEM;
    return 1;
}

static int text_swap(struct span text, const char *old, const char *new, struct buffer *out)
{
    const uint8_t *at = memmem(text.data, text.size, old, strlen(old));
    return at && new ? bytes_replace(text, at, strlen(old), new, out) : at != NULL;
}

static struct span span_of(const char *text)
{
    return (struct span){ (const uint8_t *)text, strlen(text) };
}

static bool fits_header(const char *text)
{
    while (*text == '\t' || (*text && !iscntrl((unsigned char)*text)))
        text++;
    return !*text;
}

static int header_set(const struct swap *swap, struct message *request)
{
    /* The first grant for a header wins. */
    const struct field *present = message_field(request, swap->grant->header);
    if (present && present->is_ours)
        return 0;
    CLEANUP(buffer_clear) struct buffer value = { 0 };
    int r = text_swap(span_of(swap->grant->format), "{secret}", swap->secret, &value);
    if (r <= 0 || !swap->secret)
        return r;
    if (!fits_header((char *)value.data))
        return -EINVAL;
    r = message_set(request, swap->grant->header, (char *)value.data);
    return r < 0 ? r : 1;
}

static int basic_swap(const struct swap *swap, const char *value, struct buffer *out)
{
    static const char scheme[] = "Basic ";
    CLEANUP(buffer_clear) struct buffer pair = { 0 };
    CLEANUP(buffer_clear) struct buffer swapped = { 0 };
    if (strncasecmp(value, scheme, strlen(scheme)) != 0 ||
        base64_decode(value + strlen(scheme), strlen(value) - strlen(scheme), &pair) < 0)
        return 0;
    int r = text_swap((struct span){ pair.data, pair.size }, swap->grant->placeholder, swap->secret, &swapped);
    if (r <= 0 || !swap->secret)
        return r;
    if (buffer_printf(out, "%s", scheme) < 0 || base64_encode(swapped.data, swapped.size, out) < 0)
        return -ENOMEM;
    return 1;
}

static bool header_may_carry(const Bus__Grant *grant, const char *name)
{
    if (*grant->header)
        return strcasecmp(name, grant->header) == 0;
    return strcasecmp(name, "Authorization") == 0 || strcasecmp(name, "X-API-Key") == 0 ||
           strcasecmp(name, "API-Key") == 0;
}

static int headers_swap(const struct swap *swap, struct message *request)
{
    int found = 0;
    for (size_t i = 0; i < request->field_count; i++) {
        struct field *field = &request->fields[i];
        if (!header_may_carry(swap->grant, field->name))
            continue;
        CLEANUP(buffer_clear) struct buffer value = { 0 };
        int r = basic_swap(swap, field->value, &value);
        if (r == 0)
            r = text_swap(span_of(field->value), swap->grant->placeholder, swap->secret, &value);
        if (r > 0 && swap->secret)
            r = fits_header((char *)value.data) ? field_replace(field, (char *)value.data) : -EINVAL;
        if (r < 0)
            return r;
        found |= r > 0 || value.size > 0;
    }
    return found;
}

/* A placeholder has nothing that a form would escape. */
static int urlencoded_swap(const struct swap *swap, const char *type, struct span body, struct buffer *out)
{
    (void)type;
    for (struct reader in = reader_of(body.data, body.size); in.left > 0; reader_skip(&in, 1)) {
        const uint8_t *start = in.next;
        reader_seek(&in, '&');
        CLEANUP(freep) char *pair = strndup((const char *)start, (size_t)(in.next - start));
        char *value = pair;
        CLEANUP(freep) char *name = pair ? evhttp_uridecode(strsep(&value, "="), 1, NULL) : NULL;
        if (!name)
            return -ENOMEM;
        if (!value || strcmp(name, swap->grant->form_field) != 0 || strcmp(value, swap->grant->placeholder) != 0)
            continue;
        if (!swap->secret)
            return 1;
        CLEANUP(freep) char *encoded = evhttp_uriencode(swap->secret, -1, 1);
        if (!encoded)
            return -ENOMEM;
        return bytes_replace(body, start + (value - pair), strlen(value), encoded, out);
    }
    return 0;
}

/* Empty unless the parameters are one boundary and at most a charset: a server might read any others differently. */
static struct span boundary_of(const char *type)
{
    struct span boundary = { 0 };
    for (const char *at = type + strcspn(type, "; "); *(at += strspn(at, "; "));) {
        bool is_boundary = strncasecmp(at, "boundary=", strlen("boundary=")) == 0;
        if (is_boundary ? boundary.data != NULL : strncasecmp(at, "charset=", strlen("charset=")) != 0)
            return (struct span){ 0 };
        at = strchr(at, '=') + 1;
        bool is_quoted = *at == '"';
        struct span value = { (const uint8_t *)at + is_quoted, strspn(at + is_quoted, BOUNDARY_CHARACTERS) };
        at += is_quoted + value.size;
        if ((is_quoted && *at++ != '"') || (*at && *at != ';'))
            return (struct span){ 0 };
        boundary = is_boundary ? value : boundary;
    }
    return boundary;
}

/* The whole part must match, from boundary to boundary, or the guest could pose as it inside another field. */
static int multipart_swap(const struct swap *swap, const char *type, struct span body, struct buffer *out)
{
    struct span boundary = boundary_of(type);
    if (boundary.size == 0)
        return 0;
    CLEANUP(buffer_clear) struct buffer part = { 0 };
    const char *placeholder = swap->grant->placeholder;
    if (buffer_printf(&part, "\r\n--%.*s\r\nContent-Disposition: form-data; name=\"%s\"\r\n\r\n%s\r\n--%.*s",
                      (int)boundary.size, boundary.data, swap->grant->form_field, placeholder, (int)boundary.size,
                      boundary.data) < 0)
        return -ENOMEM;

    /* The first part has no line break before it. */
    size_t skipped = strlen("\r\n"), size = part.size - skipped;
    const uint8_t *at = body.data;
    if (body.size < size || memcmp(at, part.data + skipped, size) != 0) {
        at = memmem(body.data, body.size, part.data, part.size);
        size = part.size;
    }
    if (!at || !swap->secret)
        return at != NULL;
    const uint8_t *value_end = at + size - boundary.size - strlen("\r\n--");
    return bytes_replace(body, value_end - strlen(placeholder), strlen(placeholder), swap->secret, out);
}

static int json_swap(const struct swap *swap, const char *type, struct span body, struct buffer *out)
{
    (void)type;
    json_auto_t *document = json_loadb((const char *)body.data, body.size, JSON_REJECT_DUPLICATES, NULL);
    const char *value = json_string_value(json_object_get(document, swap->grant->form_field));
    bool is_found = value && strcmp(value, swap->grant->placeholder) == 0;
    if (!is_found || !swap->secret)
        return is_found;
    if (json_object_set_new(document, swap->grant->form_field, json_string(swap->secret)) < 0)
        return -EINVAL;
    CLEANUP(freep) char *text = json_dumps(document, JSON_COMPACT);
    return text && buffer_append(out, text, strlen(text)) == 0 ? 1 : -ENOMEM;
}

typedef int body_swap_fn(const struct swap *swap, const char *type, struct span body, struct buffer *out);

static body_swap_fn *body_swap_for(const struct message *request)
{
    static const struct {
        const char *type;
        body_swap_fn *swap;
    } types[] = {
        { "application/x-www-form-urlencoded", urlencoded_swap },
        { "multipart/form-data", multipart_swap },
        { "application/json", json_swap },
    };
    const struct field *type = message_field(request, "Content-Type");
    for (size_t i = 0; type && message_count(request, type->name) == 1 && i < ARRAY_SIZE(types); i++)
        if (strcspn(type->value, "; ") == strlen(types[i].type) &&
            strncasecmp(type->value, types[i].type, strlen(types[i].type)) == 0)
            return types[i].swap;
    return NULL;
}

static int body_swap(const struct swap *swap, struct message *request, struct buffer *body)
{
    body_swap_fn *swap_body = body_swap_for(request);
    if (!swap_body || !body || body->size == 0)
        return 0;
    CLEANUP(buffer_clear) struct buffer swapped = { 0 };
    const char *type = message_field(request, "Content-Type")->value;
    int r = swap_body(swap, type, (struct span){ body->data, body->size }, &swapped);
    if (r <= 0 || !swap->secret)
        return r;

    struct buffer old = *body;
    *body = swapped;
    swapped = old;
    char length[24];
    text_format(length, sizeof(length), "%zu", body->size);
    r = request->framing == FRAMING_LENGTH ? message_set(request, "Content-Length", length) : 0;
    return r < 0 ? r : 1;
}

static int swap_run(const struct swap *swap, struct message *request, struct buffer *body)
{
    if (!*swap->grant->placeholder)
        return header_set(swap, request);
    return *swap->grant->form_field ? body_swap(swap, request, body) : headers_swap(swap, request);
}

bool inject_reads_body(const struct message *request)
{
    return body_swap_for(request) && (request->framing == FRAMING_CHUNKS ||
                                      (request->framing == FRAMING_LENGTH && request->length <= FORM_MAX_BYTES));
}

bool inject_applies(const Bus__Grant *grant, struct message *request, struct buffer *body)
{
    return swap_run(&(struct swap){ grant }, request, body) > 0;
}

/* Servers often echo a request as JSON, which escapes some characters. */
static int json_forms_add(struct secrets *sent, const char *secret)
{
    static const size_t styles[] = { 0, JSON_ENSURE_ASCII, JSON_ENSURE_ASCII | JSON_ESCAPE_SLASH };
    json_auto_t *string = json_string(secret);
    for (size_t i = 0; string && i < ARRAY_SIZE(styles); i++) {
        CLEANUP(freep) char *quoted = json_dumps(string, JSON_ENCODE_ANY | styles[i]);
        if (!quoted)
            return -ENOMEM;
        quoted[strlen(quoted) - 1] = '\0';
        if (secrets_add(sent, quoted + 1) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* With a space as in a path, and as in a form. */
static int url_forms_add(struct secrets *sent, const char *secret)
{
    for (int has_plus = 0; has_plus < 2; has_plus++) {
        CLEANUP(freep) char *encoded = evhttp_uriencode(secret, -1, has_plus);
        if (!encoded || secrets_add(sent, encoded) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* The part of its base64 that the secret alone decides, at each of the three places where it can start. The guest
 * chooses the rest of a Basic login, so remembering whole ones would let it push the secret out of the list. */
static int base64_forms_add(struct secrets *sent, const char *secret)
{
    for (size_t before = 0; before < 3; before++) {
        CLEANUP(buffer_clear) struct buffer plain = { 0 };
        CLEANUP(buffer_clear) struct buffer encoded = { 0 };
        if (buffer_printf(&plain, "%*s%s", (int)before, "", secret) < 0 ||
            base64_encode(plain.data, plain.size, &encoded) < 0)
            return -ENOMEM;
        encoded.data[plain.size * 8 / 6] = '\0';
        if (secrets_add(sent, (char *)encoded.data + (before * 8 + 5) / 6) < 0)
            return -ENOMEM;
    }
    return 0;
}

int inject_apply(const Bus__Grant *grant, const char *secret, struct message *request, struct buffer *body,
                 struct secrets *sent)
{
    int r = secrets_add(sent, secret);
    if (r == 0)
        r = json_forms_add(sent, secret);
    if (r == 0)
        r = url_forms_add(sent, secret);
    if (r == 0)
        r = base64_forms_add(sent, secret);
    if (r == 0)
        r = swap_run(&(struct swap){ grant, secret }, request, body);
    return r < 0 ? r : 0;
}

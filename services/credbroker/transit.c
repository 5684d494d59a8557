#include "services/credbroker/transit.h"

#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/credbroker/field.h"

#include <jansson.h>
#include <string.h>

#define REQUEST_MS 5000L
#define NAME_MAX_BYTES 256
#define TOKEN_MAX_BYTES 8192
#define WRAPPED_MAX_BYTES 2048
#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static bool is_made_of(const char *text, const char *characters, size_t max_bytes)
{
    size_t size = strspn(text, characters);
    return size > 0 && size <= max_bytes && !text[size];
}

/* No segment starts with a dot, so the path cannot climb. */
static bool is_path(const char *text)
{
    return is_made_of(text, ALPHANUMERIC "._-/", NAME_MAX_BYTES) && !strchr("./", *text) && !strstr(text, "/.") &&
           !strstr(text, "//") && text[strlen(text) - 1] != '/';
}

/* With no path or query of its own, the tenant chooses nothing of the request but Vault's names. */
static bool is_origin(const char *address)
{
    const char *authority = text_after(address, "https://");
    if (!authority || strlen(authority) > NAME_MAX_BYTES)
        return false;
    size_t size = strspn(authority, ALPHANUMERIC ".-_:");
    return size > 0 && (!authority[size] || strcmp(authority + size, "/") == 0) && outbound_url_is_valid(address);
}

int transit_check(const Bus__TransitKey *key, const char *token, struct error *err)
{
    static const char path_rule[] = "must be a path of at most 256 letters, digits, dots, - and _";
    if (!is_origin(key->address))
        return field_reject(err, "vault.address", "must be https://HOST or https://HOST:PORT");
    if (!is_path(key->mount))
        return field_reject(err, "vault.mount", path_rule);
    if (!is_path(key->name) || strchr(key->name, '/'))
        return field_reject(err, "vault.key", "must be 1 to 256 letters, digits, dots, - and _");
    if (*key->vault_namespace && !is_path(key->vault_namespace))
        return field_reject(err, "vault.namespace", path_rule);
    if (!is_made_of(token, ALPHANUMERIC "._-+/=:~", TOKEN_MAX_BYTES))
        return field_reject(err, "vault.token", "must be a Vault token, of at most 8192 bytes");
    return 0;
}

/* `value` needs no escaping in JSON. */
static int ask(const struct outbound *outbound, const Bus__TransitKey *key, const char *token, const char *verb,
               const char *member, struct span value, struct buffer *reply, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer url = { 0 };
    CLEANUP(buffer_clear) struct buffer namespace_line = { 0 };
    CLEANUP(plain_clear) struct buffer token_line = { 0 };
    CLEANUP(plain_clear) struct buffer body = { 0 };
    const char *slash = key->address[strlen(key->address) - 1] == '/' ? "" : "/";
    if (buffer_printf(&url, "%s%sv1/%s/%s/%s", key->address, slash, key->mount, verb, key->name) < 0 ||
        buffer_printf(&token_line, "X-Vault-Token: %s", token) < 0 ||
        (*key->vault_namespace && buffer_printf(&namespace_line, "X-Vault-Namespace: %s", key->vault_namespace) < 0) ||
        buffer_printf(&body, "{\"%s\":\"%.*s\"}", member, (int)value.size, (const char *)value.data) < 0)
        return error_no_memory(err);

    struct post post = {
        .url = (char *)url.data,
        .body = (char *)body.data,
        .headers = { "Content-Type: application/json", (char *)token_line.data, (char *)namespace_line.data },
        .timeout_ms = REQUEST_MS,
    };
    int status = outbound_post(outbound, &post, reply, err);
    if (status < 0) {
        err->kind = ERROR_UNAVAILABLE;
        return error_wrap(err, status, "cannot reach Vault at %s", key->address);
    }
    if (status == 200)
        return 0;
    /* 403 is a token that has ended or may not, 400 a key or a version that is gone, and 404 a mount that is. */
    bool is_refusal = status == 400 || status == 403 || status == 404;
    error_format(err, ERROR_UNAVAILABLE, 0, "Vault at %s %s %s with %s/%s: it answered %d", key->address,
                 is_refusal ? "refused to" : "could not", verb, key->mount, key->name, status);
    return is_refusal ? -EACCES : -EIO;
}

int transit_wrap(const struct outbound *outbound, const Bus__TransitKey *key, const char *token,
                 const struct seal_key *data_key, struct buffer *out, struct error *err)
{
    CLEANUP(plain_clear) struct buffer text = { 0 };
    CLEANUP(buffer_clear) struct buffer reply = { 0 };
    if (base64_encode(data_key->bytes, sizeof(data_key->bytes), &text) < 0)
        return error_no_memory(err);
    int r = ask(outbound, key, token, "encrypt", "plaintext", (struct span){ text.data, text.size }, &reply, err);
    return r < 0 ? r : transit_parse_wrapped((struct span){ reply.data, reply.size }, out, err);
}

int transit_unwrap(const struct outbound *outbound, const Bus__TransitKey *key, const char *token, struct span wrapped,
                   struct seal_key *out, struct error *err)
{
    CLEANUP(plain_clear) struct buffer reply = { 0 };
    int r = ask(outbound, key, token, "decrypt", "ciphertext", wrapped, &reply, err);
    return r < 0 ? r : transit_parse_unwrapped((struct span){ reply.data, reply.size }, out, err);
}

/* Never NULL. */
static const char *data_member(const json_t *document, const char *name)
{
    const char *text = json_string_value(json_object_get(json_object_get(document, "data"), name));
    return text ? text : "";
}

int transit_parse_wrapped(struct span reply, struct buffer *out, struct error *err)
{
    json_auto_t *document = json_loadb((const char *)reply.data, reply.size, 0, NULL);
    const char *text = data_member(document, "ciphertext");
    if (!is_made_of(text, ALPHANUMERIC "+/=:", WRAPPED_MAX_BYTES))
        return error_refuse(err, ERROR_UNAVAILABLE, "Vault's answer has no ciphertext");
    return buffer_append(out, text, strlen(text)) < 0 ? error_no_memory(err) : 0;
}

int transit_parse_unwrapped(struct span reply, struct seal_key *out, struct error *err)
{
    json_auto_t *document = json_loadb((const char *)reply.data, reply.size, 0, NULL);
    const char *text = data_member(document, "plaintext");
    CLEANUP(plain_clear) struct buffer bytes = { 0 };
    if (!*text || base64_decode(text, strlen(text), &bytes) < 0 || bytes.size != sizeof(out->bytes))
        return error_refuse(err, ERROR_UNAVAILABLE, "Vault's answer has no plaintext of %zu bytes", sizeof(out->bytes));
    explicit_bzero((char *)text, strlen(text));
    memcpy(out->bytes, bytes.data, bytes.size);
    return 0;
}

#include "unpack/registry.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "unpack/fetch.h"
#include "unpack/layer.h"
#include "unpack/oci.h"

#include <jansson.h>
#include <nettle/base64.h>
#include <string.h>

static const char accept_header[] =
    "Accept: application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json, */*";

/* Where a body goes: into `document`, or else as a layer into `directory`. */
struct destination {
    struct buffer *document;
    const char *directory;
    struct sha256_ctx hash;
};

void registry_clear(struct registry *registry)
{
    buffer_clear(&registry->authorization);
}

static int set_authorization(struct registry *registry, const char *scheme, const char *value, struct error *err)
{
    buffer_clear(&registry->authorization);
    if (strpbrk(value, "\r\n"))
        return error_set(err, -EBADMSG, "the registry's token is malformed");
    return buffer_printf(&registry->authorization, "Authorization: %s %s", scheme, value) < 0 ? error_no_memory(err)
                                                                                              : 0;
}

static int use_login(struct registry *registry, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer login = { 0 };
    if (buffer_printf(&login, "%s:%s", registry->username, registry->password) < 0)
        return error_no_memory(err);
    CLEANUP(freep) char *encoded = calloc(BASE64_ENCODE_RAW_LENGTH(login.size) + 1, 1);
    if (!encoded)
        return error_no_memory(err);
    base64_encode_raw(encoded, login.size, login.data);
    return set_authorization(registry, "Basic", encoded, err);
}

static const char *authorization_of(const struct registry *registry)
{
    /* To curl, a header with no value means none. */
    return registry->authorization.size ? (const char *)registry->authorization.data : "Authorization:";
}

static int refuse_login(const struct registry *registry, struct error *err)
{
    return error_set(err, -EACCES, "%s",
                     *registry->username ? "the registry refused the login, or has no such image"
                                         : "the registry has no such image, or wants a login for it");
}

static int fetch_token(struct registry *registry, const struct oci_challenge *challenge, struct error *err)
{
    char scope[sizeof(registry->name.repository) + 32], service[sizeof(challenge->service) + 16];
    (void)text_format(scope, sizeof(scope), "scope=repository:%s:pull", registry->name.repository);
    (void)text_format(service, sizeof(service), "service=%s", challenge->service);
    const char *const options[] = {
        "--get", "--data-urlencode", scope, "--data-urlencode", service, "--header", authorization_of(registry), NULL,
    };
    CLEANUP(fetch_clear) struct fetch fetch = FETCH_INIT;
    CLEANUP(buffer_clear) struct buffer body = { 0 };
    int r = fetch_start(&fetch, challenge->realm, registry->name.is_plain_http, options, err);
    if (r == 0)
        r = read_document(fetch.body_fd, OCI_DOCUMENT_MAX_BYTES, &body, err);
    if (r == 0)
        r = fetch_finish(&fetch, err);
    if (r < 0)
        return error_wrap(err, r, "cannot get a token from %.200s", challenge->realm);
    if (fetch.status == 401 || fetch.status == 403)
        return refuse_login(registry, err);

    json_auto_t *reply = json_loadb((const char *)body.data, body.size, 0, NULL);
    const char *token = json_string_value(json_object_get(reply, "token"));
    if (!token)
        token = json_string_value(json_object_get(reply, "access_token"));
    if (!token)
        return error_set(err, -EBADMSG, "%.200s answered %u with no token", challenge->realm, fetch.status);
    return set_authorization(registry, "Bearer", token, err);
}

static int authenticate(struct registry *registry, const char *demand, struct error *err)
{
    struct oci_challenge challenge;
    buffer_clear(&registry->authorization);
    int r = oci_challenge_parse(demand, &challenge, err);
    if (r == 0 && *registry->username)
        r = use_login(registry, err);
    if (r == 0 && challenge.is_bearer)
        return fetch_token(registry, &challenge, err);
    return r < 0 || *registry->username ? r : refuse_login(registry, err);
}

static int take_body(int fd, struct destination *to, struct error *err)
{
    sha256_init(&to->hash);
    if (!to->document)
        return layer_apply(to->directory, fd, &to->hash, err);
    int r = read_document(fd, OCI_DOCUMENT_MAX_BYTES, to->document, err);
    if (r == 0)
        sha256_update(&to->hash, to->document->size, to->document->data);
    return r;
}

static int ask_once(const struct registry *registry, const char *url, struct destination *to, struct fetch *fetch,
                    struct error *err)
{
    /* With --fail a refusal has no body, which is an empty layer. */
    const char *const options[] = {
        "--header", accept_header, "--header", authorization_of(registry), to->document ? NULL : "--fail", NULL,
    };
    int r = fetch_start(fetch, url, registry->name.is_plain_http, options, err);
    if (r < 0)
        return r;
    r = take_body(fetch->body_fd, to, err);
    /* A connection that broke explains a body that makes no sense. */
    int finished = fetch_finish(fetch, err);
    return finished < 0 ? error_wrap(err, finished, "cannot reach %s", registry->name.host) : r;
}

static int explain_status(const struct registry *registry, unsigned status, const struct buffer *body,
                          struct error *err)
{
    if (status == 401)
        return refuse_login(registry, err);
    if (status == 404)
        return error_set(err, -ENOENT, "the registry has no such image");
    int size = body && body->size < 300 ? (int)body->size : body ? 300 : 0;
    while (size > 0 && body->data[size - 1] == '\n')
        size--;
    return error_set(err, -EIO, "%s answered %u%s%.*s", registry->name.host, status, size ? ": " : "", size,
                     size ? (const char *)body->data : "");
}

static int ask(struct registry *registry, const char *kind, const char *reference, struct destination to,
               struct error *err)
{
    const struct image_name *name = &registry->name;
    char url[2 * sizeof(*name)];
    (void)text_format(url, sizeof(url), "%s://%s:%u/v2/%s/%s/%s", name->is_plain_http ? "http" : "https", name->host,
                      name->port, name->repository, kind, reference);
    CLEANUP(fetch_clear) struct fetch fetch = FETCH_INIT;
    int r = ask_once(registry, url, &to, &fetch, err);
    /* It is the first request, or the token has run out. Only the registry itself may say where the login goes. */
    bool is_challenged = r == 0 && fetch.status == 401 && !fetch.was_redirected;
    if (is_challenged && (r = authenticate(registry, fetch.challenge, err)) == 0)
        r = ask_once(registry, url, &to, &fetch, err);
    if (r < 0)
        return r;
    if (fetch.status != 200)
        return explain_status(registry, fetch.status, to.document, err);

    uint8_t digest[SHA256_DIGEST_SIZE];
    char hex[2 * sizeof(digest) + 1];
    sha256_digest(&to.hash, sizeof(digest), digest);
    text_hex(digest, sizeof(digest), hex);
    const char *expected = text_after(reference, "sha256:");
    if (expected && strcmp(expected, hex) != 0)
        return error_set(err, -EBADMSG, "what the registry sent does not have the digest %s", reference);
    return 0;
}

int registry_read_manifest(struct registry *registry, const char *reference, struct buffer *out, struct error *err)
{
    return ask(registry, "manifests", reference, (struct destination){ .document = out }, err);
}

int registry_read_blob(struct registry *registry, const char *digest, struct buffer *out, struct error *err)
{
    return ask(registry, "blobs", digest, (struct destination){ .document = out }, err);
}

int registry_apply_layer(struct registry *registry, const char *digest, const char *directory, struct error *err)
{
    return ask(registry, "blobs", digest, (struct destination){ .directory = directory }, err);
}

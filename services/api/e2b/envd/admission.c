#include "services/api/e2b/envd/admission.h"

#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/access.h"
#include "services/api/core/directory.h"
#include "services/api/core/tenant.h"
#include "services/api/e2b/envd/connect.h"
#include "services/api/json/field.h"
#include "services/api/spec/command_spec.h"

#include <limits.h>
#include <string.h>

#define TOKEN_HEADER "X-Access-Token"
#define SIGNATURE_PREFIX "v1_"
#define SIGNATURE_CHARACTERS 43
#define EXPIRY_MAX_DIGITS 19

/* As they are in the query. */
struct signed_url {
    const char *path, *operation, *user, *expiry, *signature;
};

static const char *query_or_empty(const struct e2b_request *request, const char *name)
{
    const char *text = http_query(request->http, name);
    return text ? text : "";
}

static int signed_url_of(const struct e2b_request *request, struct signed_url *out, struct error *err)
{
    *out = (struct signed_url){
        .path = query_or_empty(request, "path"),
        .operation = strcmp(http_method(request->http), "GET") == 0 ? "read" : "write",
        .user = query_or_empty(request, "username"),
        .expiry = http_query(request->http, "signature_expiration"),
        .signature = text_after(query_or_empty(request, "signature"), SIGNATURE_PREFIX),
    };
    /* With a colon in the user's name, two URLs could sign the same text. */
    if (!out->signature || strlen(out->signature) != SIGNATURE_CHARACTERS || strchr(out->user, ':'))
        return error_refuse(err, ERROR_UNAUTHORIZED,
                            "the sandbox's token is needed in " TOKEN_HEADER ", or a signature");
    if (strlen(out->path) >= PATH_MAX || strlen(out->user) > COMMAND_USER_MAX_BYTES)
        return error_refuse(err, ERROR_INVALID, "a path has at most %d bytes, and a user's name %d", PATH_MAX - 1,
                            COMMAND_USER_MAX_BYTES);
    uint64_t expires_at_s = UINT64_MAX;
    if (out->expiry &&
        (strlen(out->expiry) > EXPIRY_MAX_DIGITS || text_to_u64(out->expiry, INT64_MAX, &expires_at_s) < 0))
        return field_refuse(err, "signature_expiration", "must be a time in Unix seconds");
    if (expires_at_s < clock_unix_ms() / 1000)
        return error_refuse(err, ERROR_UNAUTHORIZED, "signature is already expired");
    return 0;
}

static bool is_signed_by(const struct signed_url *url, const Bus__Sandbox *sandbox)
{
    struct access_token token = access_token_of(sandbox, ACCESS_DAEMON);
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    CLEANUP(buffer_clear) struct buffer expected = { 0 };
    if (!token.text[0] ||
        buffer_printf(&text, "%s:%s:%s:%s%s%s", url->path, url->operation, url->user, token.text,
                      url->expiry ? ":" : "", url->expiry ? url->expiry : "") < 0 ||
        base64_encode(digest_of(text.data, text.size).bytes, DIGEST_BYTES, &expected) < 0)
        return false;
    char *unpadded = (char *)expected.data;
    unpadded[strcspn(unpadded, "=")] = '\0';
    return access_text_matches(url->signature, unpadded);
}

static int refuse_signature(struct error *err)
{
    return error_refuse(err, ERROR_UNAUTHORIZED, "invalid signature");
}

/* All of a record that its tokens follow from. */
struct candidate {
    struct sandbox_id id;
    size_t key_size;
    uint8_t key[DIGEST_BYTES];
};

static int add_candidate(void *candidates, const void *record)
{
    const Bus__Sandbox *sandbox = record;
    struct candidate candidate = { .key_size = sandbox->access_key.len };
    if (candidate.key_size == 0 || candidate.key_size > sizeof(candidate.key) ||
        sandbox_id_parse(sandbox->id, &candidate.id) < 0)
        return 1;
    memcpy(candidate.key, sandbox->access_key.data, candidate.key_size);
    return buffer_append(candidates, &candidate, sizeof(candidate)) < 0 ? -ENOMEM : 1;
}

/* Anyone can ask for this. So one search runs at a time, and it hashes with the directory unlocked. */
static int search(struct core *core, const struct signed_url *url, struct sandbox_id *out, struct error *err)
{
    static pthread_mutex_t searching = PTHREAD_MUTEX_INITIALIZER;
    LOCK_SCOPE(&searching);
    CLEANUP(buffer_clear) struct buffer candidates = { 0 };
    int r = directory_visit_all(core, add_candidate, &candidates, err);
    if (r < 0)
        return r;

    for (size_t at = 0; at < candidates.size; at += sizeof(struct candidate)) {
        struct candidate candidate;
        memcpy(&candidate, &candidates.data[at], sizeof(candidate));
        Bus__Sandbox sandbox = BUS__SANDBOX__INIT;
        sandbox.id = candidate.id.text;
        sandbox.access_key = (ProtobufCBinaryData){ candidate.key_size, candidate.key };
        if (is_signed_by(url, &sandbox)) {
            *out = candidate.id;
            return 0;
        }
    }
    return refuse_signature(err);
}

int envd_find_signer(const struct e2b_request *request, struct sandbox_id *out, struct error *err)
{
    struct signed_url url;
    int r = signed_url_of(request, &url, err);
    return r < 0 ? r : search(request->core, &url, out, err);
}

static int check_credential(const struct e2b_request *request, struct error *err)
{
    const char *token = http_header(request->http, TOKEN_HEADER);
    if (token || connect_is_call(request->http)) {
        if (access_text_matches(token, access_token_of(request->record, ACCESS_DAEMON).text))
            return 0;
        return error_refuse(err, ERROR_UNAUTHORIZED, TOKEN_HEADER " must hold this sandbox's token");
    }
    struct signed_url url;
    int r = signed_url_of(request, &url, err);
    return r < 0 || is_signed_by(&url, request->record) ? r : refuse_signature(err);
}

int envd_user_parse(const char *header, struct arena *arena, const char **out, struct error *err)
{
    const char *encoded = text_after(header, "Basic ");
    CLEANUP(buffer_clear) struct buffer pair = { 0 };
    if (!encoded || !*encoded || base64_decode(encoded, strlen(encoded), &pair) < 0)
        return field_refuse(err, "Authorization", "must be Basic and a user's name");
    size_t size = strcspn((const char *)pair.data, ":");
    char *user = arena_alloc(arena, size + 1, 1);
    if (!user)
        return error_no_memory(err);
    *out = memcpy(user, pair.data, size);
    return 0;
}

int envd_admit(struct e2b_request *request, struct error *err)
{
    int r = check_credential(request, err);
    if (r < 0 || (r = tenant_admit(request->core, request->guest.sandbox.tenant, true, err)) < 0)
        return r;
    const char *header = http_header(request->http, "Authorization");
    if (!connect_is_call(request->http))
        request->user = query_or_empty(request, "username");
    else if (header)
        r = envd_user_parse(header, &request->arena, &request->user, err);
    if (r == 0 && strlen(request->user) > COMMAND_USER_MAX_BYTES)
        return field_refuse(err, "user", "must have at most %d bytes", COMMAND_USER_MAX_BYTES);
    return r;
}

/* The SDKs upload a step's files with no key, to a URL that they are given. It is signed with the template's secret. */
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/text.h"
#include "services/api/core/template/parcel.h"
#include "services/api/core/tenant.h"
#include "services/api/e2b/templates/templates.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#define LINK_LIFE_MS ((uint64_t)60 * 60 * 1000)

static int sign(const struct template_ref *template, const char *key, uint64_t expires_ms, struct digest *out,
                struct error *err)
{
    CLEANUP(message_freep) Bus__OwnTemplate *record = NULL;
    int r = template_read(template, &record, err);
    if (r < 0)
        return r;
    char text[128];
    (void)text_format(text, sizeof(text), "%" PRIu64 " %s", expires_ms, key);
    *out = digest_keyed(record->upload_secret.data, record->upload_secret.len, text);
    return 0;
}

int e2b_upload_link(struct e2b_request *request, struct error *err)
{
    struct template_ref template;
    struct digest signature;
    const char *key = request->params[1];
    uint64_t expires_ms = clock_unix_ms() + LINK_LIFE_MS;
    if (e2b_template_ref(request, request->params[0], &template, NULL, err) < 0 ||
        sign(&template, key, expires_ms, &signature, err) < 0)
        return error_kind_code(err->kind);
    int r = parcel_read(&template, key, 0, 0, NULL, err);
    if (r < 0 && err->kind != ERROR_NOT_FOUND)
        return r;

    const char *host = http_header(request->http, "Host");
    json_t *url = json_sprintf("%s://%s/templates/%s/files/%s?tenant=%s&expires=%" PRIu64 "&signature=%s",
                               http_is_secure(request->http) ? "https" : "http", host ? host : "", template.name, key,
                               request->tenant.text, expires_ms, signature.hex);
    return e2b_reply(request, 201, json_pack("{sb so}", "present", r == 0, "url", url), err);
}

static int check_link(struct e2b_request *request, struct template_ref *template, struct error *err)
{
    const char *given = http_query(request->http, "signature");
    struct digest expected;
    uint64_t expires_ms = 0;
    bool is_formed = given && strlen(given) == sizeof(expected.hex) - 1 &&
                     tenant_id_parse(http_query(request->http, "tenant"), &request->tenant) == 0 &&
                     e2b_query_number(request, "expires", UINT64_MAX, &expires_ms, err) == 0;
    int r = is_formed ? e2b_template_ref(request, request->params[0], template, NULL, err) : 0;
    if (is_formed && r == 0)
        r = sign(template, request->params[1], expires_ms, &expected, err);
    if (r < 0 && err->kind != ERROR_NOT_FOUND)
        return r;
    if (!is_formed || r < 0 || CRYPTO_memcmp(given, expected.hex, sizeof(expected.hex)) != 0)
        return error_refuse(err, ERROR_UNAUTHORIZED, "the upload's URL is not signed as it should be");
    return expires_ms < clock_unix_ms() ? error_refuse(err, ERROR_UNAUTHORIZED, "the upload's URL has expired") : 0;
}

struct receipt {
    struct e2b_request *request;
    struct parcel parcel;
};

static int take(void *context, struct span bytes, struct error *err)
{
    struct receipt *receipt = context;
    return parcel_write(&receipt->parcel, bytes, err);
}

static int finish(void *context, struct error *err)
{
    struct receipt *receipt = context;
    int r = parcel_commit(&receipt->parcel, err);
    return r < 0 ? r : e2b_reply_status(receipt->request, 200, err);
}

int e2b_upload_receive(struct e2b_request *request, struct error *err)
{
    static const struct http_receiver receiver = { .take = take, .finish = finish };
    struct receipt *receipt = arena_alloc(&request->arena, 1, sizeof(*receipt));
    if (!receipt)
        return error_no_memory(err);
    receipt->request = request;
    struct template_ref template;
    int r = check_link(request, &template, err);
    if (r == 0 && (r = tenant_admit(request->core, template.tenant, false, err)) == 0)
        r = parcel_open(&receipt->parcel, &template, request->params[1], err);
    if (r < 0)
        return r;
    http_defer(request->http, parcel_clear, &receipt->parcel);
    http_receive(request->http, &receiver, receipt);
    return 0;
}

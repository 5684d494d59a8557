/* A tenant's secrets. Values only go in: the broker checks them, and no reply, error or log line has one. */
#include "lib/text.h"
#include "services/api/core/secret.h"
#include "services/api/json/value.h"
#include "services/api/native/network/network.h"
#include "services/api/native/page.h"
#include "services/api/spec/terms.h"

/* The broker's limits, which also keep a request small enough for the bus. */
#define SECRET_NAME_MAX_BYTES 128
#define SECRET_TEXT_MAX_BYTES 8192

static json_t *secret_to_json(const Bus__Secret *secret)
{
    const struct member members[] = {
        { "id", value_text(secret->id) },
        { "name", value_text(secret->name) },
        { "type", value_text(secret->is_oauth2 ? "oauth2" : "value") },
        { "version", value_u64(secret->version) },
        { "created_at", value_time((int64_t)secret->created_at_ms) },
        { "updated_at", value_time((int64_t)secret->updated_at_ms) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

static int parse_content(const json_t *body, Bus__SecretContent *content, Bus__OAuth2Client *client, struct error *err)
{
    static const char *const keys[] = { "token_url", "client_id", "client_secret", "scope", NULL };
    json_t *oauth2 = field_get(body, "oauth2");
    if (!oauth2) {
        content->content_case = BUS__SECRET_CONTENT__CONTENT_VALUE;
        if (!field_get(body, "value"))
            return field_wrong_shape(err, "value", "given, or else oauth2");
        return field_text(body, "value", SECRET_TEXT_MAX_BYTES, &content->value, err);
    }

    content->content_case = BUS__SECRET_CONTENT__CONTENT_OAUTH2;
    content->oauth2 = client;
    if (field_get(body, "value"))
        return field_refuse(err, "value", "cannot be given with oauth2");
    if (terms_check_keys(oauth2, "oauth2", keys, err) < 0 ||
        field_text(oauth2, "oauth2.token_url", SECRET_TEXT_MAX_BYTES, &client->token_url, err) < 0 ||
        field_text(oauth2, "oauth2.client_id", SECRET_TEXT_MAX_BYTES, &client->client_id, err) < 0 ||
        field_text(oauth2, "oauth2.client_secret", SECRET_TEXT_MAX_BYTES, &client->client_secret, err) < 0 ||
        field_text(oauth2, "oauth2.scope", SECRET_TEXT_MAX_BYTES, &client->scope, err) < 0)
        return -EINVAL;
    return 0;
}

/* `content` and `out` may be NULL. */
static int ask_broker(struct request *request, const char *method, const char *reference, Bus__SecretContent *content,
                      Bus__Secret **out, struct error *err)
{
    Bus__SecretRequest call = BUS__SECRET_REQUEST__INIT;
    call.tenant = request->tenant.text;
    call.reference = reference;
    call.content = content;
    call.change_id = request->claim.uuid;
    return secret_ask(request->core, method, &call, out, err);
}

static int store_secret(struct request *request, const char *method, const char *reference, unsigned status,
                        struct error *err)
{
    Bus__SecretContent content = BUS__SECRET_CONTENT__INIT;
    Bus__OAuth2Client client = BUS__OAUTH2_CLIENT__INIT;
    CLEANUP(message_freep) Bus__Secret *secret = NULL;
    int r = parse_content(request->body, &content, &client, err);
    if (r < 0)
        return r;
    r = ask_broker(request, method, reference, &content, &secret, err);
    return r < 0 ? r : request_reply(request, status, secret_to_json(secret), err);
}

int handle_secret_add(struct request *request, struct error *err)
{
    const char *name = NULL;
    if (field_require(request->body, "name", err) < 0 ||
        field_text(request->body, "name", SECRET_NAME_MAX_BYTES, &name, err) < 0)
        return -EINVAL;
    return store_secret(request, "secret_create", name, 201, err);
}

int handle_secret_replace(struct request *request, struct error *err)
{
    return store_secret(request, "secret_rotate", request_param(request, "secret"), 200, err);
}

int handle_secret_read(struct request *request, struct error *err)
{
    CLEANUP(message_freep) Bus__Secret *secret = NULL;
    int r = ask_broker(request, "secret_get", request_param(request, "secret"), NULL, &secret, err);
    return r < 0 ? r : request_reply(request, 200, secret_to_json(secret), err);
}

int handle_secret_remove(struct request *request, struct error *err)
{
    int r = ask_broker(request, "secret_delete", request_param(request, "secret"), NULL, NULL, err);
    return r < 0 ? r : http_reply(request->http, 204, NULL, "", 0, err);
}

int handle_secret_page(struct request *request, struct error *err)
{
    struct page page;
    int r = page_parse(request, "secrets", &page, err);
    if (r < 0)
        return r;
    Bus__SecretListRequest call = BUS__SECRET_LIST_REQUEST__INIT;
    call.tenant = request->tenant.text;
    call.after_name = page.after.id;
    call.limit = page.limit;
    CLEANUP(message_freep) Bus__Secrets *found = NULL;
    r = secret_list(request->core, &call, &found, err);
    if (r < 0)
        return r;

    CLEANUP(json_decrefp) json_t *data = json_array();
    struct page_position last = { 0 };
    for (size_t i = 0; i < found->n_secrets; i++) {
        if (json_array_append_new(data, secret_to_json(found->secrets[i])) < 0)
            return error_no_memory(err);
        (void)text_copy(last.id, sizeof(last.id), found->secrets[i]->name);
    }
    return page_reply(request, &page, TAKE(data), found->more ? &last : NULL, err);
}

/* The methods by which a tenant manages secrets. None gives a value back. */
#include "services/credbroker/broker.h"

#include "lib/cleanup.h"
#include "lib/id.h"
#include "services/credbroker/field.h"
#include "services/credbroker/secret_store.h"

#include <string.h>

#define NAME_MAX_BYTES 128
#define VALUE_MAX_BYTES 8192

static int name_check(const char *name, struct error *err)
{
    size_t size = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
    if (size == 0 || size > NAME_MAX_BYTES || name[size] || name[0] == '.')
        return field_reject(err, "name", "must be 1 to 128 letters, digits, dots, - and _, and not start with a dot");
    return 0;
}

static int text_check(const char *field, const char *text, struct error *err)
{
    return *text && strlen(text) <= VALUE_MAX_BYTES ? 0 : field_reject(err, field, "must be 1 to 8192 bytes");
}

static int change_check(const Bus__SecretRequest *request, struct error *err)
{
    const Bus__SecretContent *content = request->content;
    if (!name_is_valid(request->change_id) || strlen(request->change_id) >= ID_SIZE)
        return error_refuse(err, ERROR_INVALID, "a change needs an ID");
    if (content && content->content_case == BUS__SECRET_CONTENT__CONTENT_VALUE)
        return text_check("value", content->value, err);
    if (!content || content->content_case != BUS__SECRET_CONTENT__CONTENT_OAUTH2)
        return field_reject(err, "value", "or oauth2 is required");

    const Bus__OAuth2Client *client = content->oauth2;
    if (text_check("oauth2.token_url", client->token_url, err) < 0 ||
        text_check("oauth2.client_id", client->client_id, err) < 0 ||
        text_check("oauth2.client_secret", client->client_secret, err) < 0 ||
        (*client->scope && text_check("oauth2.scope", client->scope, err) < 0))
        return -EINVAL;
    if (!outbound_url_is_valid(client->token_url))
        return field_reject(err, "oauth2.token_url", "must be an https URL with no user in it");
    return 0;
}

static int secret_reply(struct broker *broker, const struct bus_caller *caller, const char *tenant,
                        const char *reference, struct error *err)
{
    CLEANUP(entry_clear) struct entry secret = { 0 };
    int r = secret_find(&broker->store, tenant, reference, &secret, err);
    if (r == 0)
        bus_reply(caller, &secret.record->secret->facts->base);
    return r;
}

int handle_secret_create(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__SecretRequest *request = message;
    if (name_check(request->reference, err) < 0 || change_check(request, err) < 0)
        return -EINVAL;
    int r = secret_create(&broker->keyring, request, err);
    return r < 0 ? r : secret_reply(broker, caller, request->tenant, request->change_id, err);
}

int handle_secret_rotate(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__SecretRequest *request = message;
    CLEANUP(entry_clear) struct entry secret = { 0 };
    int r = change_check(request, err);
    if (r == 0)
        r = secret_find(&broker->store, request->tenant, request->reference, &secret, err);
    if (r == 0)
        r = secret_rotate(&broker->keyring, &secret, request, err);
    return r < 0 ? r : secret_reply(broker, caller, request->tenant, secret.record->secret->facts->id, err);
}

int handle_secret_get(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    const Bus__SecretRequest *request = message;
    return secret_reply(context, caller, request->tenant, request->reference, err);
}

int handle_secret_delete(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__SecretRequest *request = message;
    CLEANUP(entry_clear) struct entry secret = { 0 };
    int r = secret_find(&broker->store, request->tenant, request->reference, &secret, err);
    if (r == 0)
        r = secret_delete(&secret, request, err);
    if (r == 0)
        bus_reply(caller, &secret.record->secret->facts->base);
    return r;
}

int handle_secret_list(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__SecretListRequest *request = message;
    size_t limit =
        request->limit > 0 && request->limit < SECRETS_PER_TENANT_MAX ? request->limit : SECRETS_PER_TENANT_MAX;
    Bus__Secret *found[SECRETS_PER_TENANT_MAX];
    Bus__Secrets reply = BUS__SECRETS__INIT;
    reply.secrets = found;

    CLEANUP(row_clear) struct row row = { 0 };
    const char *after = request->after_name;
    int r = store_catch_up(&broker->store, err);
    while (r == 0 && (r = replica_secret_after(broker->store.replica, request->tenant, after, &row, err)) > 0 &&
           reply.n_secrets < limit) {
        found[reply.n_secrets] = TAKE(row.record->secret->facts);
        after = found[reply.n_secrets++]->name;
        r = 0;
    }
    reply.more = r > 0;
    if (r >= 0)
        bus_reply(caller, &reply.base);
    while (reply.n_secrets > 0)
        message_free(found[--reply.n_secrets]);
    return r < 0 ? r : 0;
}

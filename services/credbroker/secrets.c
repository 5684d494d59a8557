/* The methods by which a tenant manages secrets. None gives a value back. */
#include "services/credbroker/broker.h"

#include "lib/cleanup.h"
#include "lib/id.h"
#include "services/credbroker/vault.h"

#include <string.h>

#define NAME_MAX_BYTES 128
#define VALUE_MAX_BYTES 8192

static int field_refuse(struct error *err, const char *field, const char *problem)
{
    int r = error_refuse(err, ERROR_INVALID, "%s %s", field, problem);
    error_add_detail(err, "field", field);
    return r;
}

static int name_check(const char *name, struct error *err)
{
    size_t size = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
    if (size == 0 || size > NAME_MAX_BYTES || name[size] || name[0] == '.')
        return field_refuse(err, "name", "must be 1 to 128 letters, digits, dots, - and _, and not start with a dot");
    return 0;
}

static int text_check(const char *field, const char *text, struct error *err)
{
    return *text && strlen(text) <= VALUE_MAX_BYTES ? 0 : field_refuse(err, field, "must be 1 to 8192 bytes");
}

static int change_check(const Bus__SecretRequest *request, struct error *err)
{
    const Bus__SecretContent *content = request->content;
    if (!name_is_valid(request->change_id) || strlen(request->change_id) >= ID_SIZE)
        return error_refuse(err, ERROR_INVALID, "a change needs an ID");
    if (content && content->content_case == BUS__SECRET_CONTENT__CONTENT_VALUE)
        return text_check("value", content->value, err);
    if (!content || content->content_case != BUS__SECRET_CONTENT__CONTENT_OAUTH2)
        return field_refuse(err, "value", "or oauth2 is required");

    const Bus__OAuth2Client *client = content->oauth2;
    if (text_check("oauth2.token_url", client->token_url, err) < 0 ||
        text_check("oauth2.client_id", client->client_id, err) < 0 ||
        text_check("oauth2.client_secret", client->client_secret, err) < 0 ||
        (*client->scope && text_check("oauth2.scope", client->scope, err) < 0))
        return -EINVAL;
    struct token_server server;
    if (token_server_parse(client->token_url, &server) < 0)
        return field_refuse(err, "oauth2.token_url", "must be an https URL with no user in it");
    return 0;
}

static int secret_reply(struct broker *broker, const struct bus_caller *caller, const char *tenant,
                        const char *reference, struct error *err)
{
    CLEANUP(message_freep) Bus__Secret *secret = NULL;
    int r = vault_find(broker->store, tenant, reference, &secret, err);
    if (r == 0)
        bus_reply(caller, &secret->base);
    return r;
}

int handle_secret_create(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__SecretRequest *request = message;
    if (name_check(request->reference, err) < 0 || change_check(request, err) < 0)
        return -EINVAL;
    LOCK_SCOPE(sql_lock(broker->store));
    int r = vault_create(broker->store, &broker->master_key, request, err);
    return r < 0 ? r : secret_reply(broker, caller, request->tenant, request->change_id, err);
}

int handle_secret_rotate(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__SecretRequest *request = message;
    CLEANUP(message_freep) Bus__Secret *secret = NULL;
    LOCK_SCOPE(sql_lock(broker->store));
    int r = change_check(request, err);
    if (r == 0)
        r = vault_find(broker->store, request->tenant, request->reference, &secret, err);
    if (r == 0)
        r = vault_rotate(broker->store, &broker->master_key, secret->id, request, err);
    return r < 0 ? r : secret_reply(broker, caller, request->tenant, secret->id, err);
}

int handle_secret_get(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__SecretRequest *request = message;
    LOCK_SCOPE(sql_lock(broker->store));
    return secret_reply(broker, caller, request->tenant, request->reference, err);
}

int handle_secret_delete(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__SecretRequest *request = message;
    CLEANUP(message_freep) Bus__Secret *secret = NULL;
    LOCK_SCOPE(sql_lock(broker->store));
    int r = vault_find(broker->store, request->tenant, request->reference, &secret, err);
    if (r == 0)
        r = vault_delete(broker->store, secret->id, err);
    if (r == 0)
        bus_reply(caller, &secret->base);
    return r;
}

int handle_secret_list(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__SecretListRequest *request = message;
    size_t limit =
        request->limit > 0 && request->limit < SECRETS_PER_TENANT_MAX ? request->limit : SECRETS_PER_TENANT_MAX;
    Bus__Secret *found[SECRETS_PER_TENANT_MAX + 1];
    size_t count = 0;
    LOCK_SCOPE(sql_lock(broker->store));
    int r = vault_list(broker->store, request->tenant, request->after_name, limit + 1, found, &count, err);

    Bus__Secrets reply = BUS__SECRETS__INIT;
    reply.secrets = found;
    reply.more = count > limit;
    reply.n_secrets = reply.more ? limit : count;
    if (r == 0)
        bus_reply(caller, &reply.base);
    while (count > 0)
        message_free(found[--count]);
    return r;
}

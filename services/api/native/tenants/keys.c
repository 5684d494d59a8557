/* A tenant's API keys. One is shown once, when it is made: only its hash goes to the broker. */
#include "lib/api_key.h"
#include "lib/mirror.h"
#include "lib/text.h"
#include "services/api/core/ticket.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/page.h"
#include "services/api/native/tenants/tenants.h"
#include "services/api/spec/terms.h"

#include <string.h>

#define KEY_NAME_MAX_BYTES 128
#define KEY_LIFE_MAX_DAYS 36500

/* `text` may be NULL. */
static json_t *key_to_json(const Bus__ApiKey *key, const char *text)
{
    const struct member members[] = {
        { "id", value_text(key->id) },
        { "tenant_id", value_text(key->tenant) },
        { "name", value_text_or_null(key->name) },
        { "role", json_string(role_names[role_of(key)]) },
        { "created_at", value_time((int64_t)key->created_at_ms) },
        { "expires_at", value_time((int64_t)key->expires_at_ms) },
        { text ? "key" : NULL, text ? json_string(text) : NULL },
    };
    return value_object(members, ARRAY_SIZE(members));
}

static int ask(struct request *request, const char *subject, const ProtobufCMessage *call,
               const ProtobufCMessageDescriptor *reply_type, void *reply, struct error *err)
{
    return bus_call(request->core->bus, subject, call, reply_type, reply, deadline_in(CORE_CALL_MS), err);
}

static int terms_parse(const struct request *request, Bus__KeyAddRequest *out, struct error *err)
{
    static const char *const keys[] = { "name", "role", "expires_in", NULL };
    unsigned role = ROLE_MEMBER;
    uint64_t life_ms = 0;
    if (terms_check_keys(request->body, "key", keys, err) < 0 ||
        field_text(request->body, "name", KEY_NAME_MAX_BYTES, &out->name, err) < 0 ||
        field_choice(request->body, "role", role_names, &role, err) < 0 ||
        field_duration_ms(request->body, "expires_in", &life_ms, err) < 0)
        return -EINVAL;
    if (life_ms > KEY_LIFE_MAX_DAYS * UINT64_C(86400000))
        return field_refuse(err, "expires_in", "must be at most %dd", KEY_LIFE_MAX_DAYS);
    if (role > request->role)
        return error_refuse(err, ERROR_FORBIDDEN, "a key cannot make one with a greater role than its own");
    out->is_operator = role == ROLE_OPERATOR;
    out->role = role == ROLE_VIEWER   ? BUS__API_KEY__ROLE__VIEWER
                : role == ROLE_MEMBER ? BUS__API_KEY__ROLE__MEMBER
                                      : BUS__API_KEY__ROLE__ADMIN;
    out->expires_at_ms = life_ms ? clock_unix_ms() + life_ms : 0;
    return 0;
}

int handle_key_create(struct request *request, struct error *err)
{
    Bus__KeyAddRequest call = BUS__KEY_ADD_REQUEST__INIT;
    int r = terms_parse(request, &call, err);
    if (r < 0 || (r = request_take_tenant(request, err)) < 0)
        return r;
    CLEANUP(api_key_clear) struct api_key key = api_key_new();
    struct digest hash = digest_of(key.text, strlen(key.text));
    call.tenant = request->tenant.text;
    call.key_hash = (ProtobufCBinaryData){ sizeof(hash.bytes), hash.bytes };
    CLEANUP(message_freep) Bus__ApiKey *made = NULL;
    r = ask(request, SUBJECT_BROKER ".key_add", &call.base, &bus__api_key__descriptor, &made, err);
    return r < 0 ? r : request_reply(request, 201, key_to_json(made, key.text), err);
}

int handle_key_list(struct request *request, struct error *err)
{
    struct page page;
    int r = page_parse(request, "keys", &page, err);
    if (r < 0 || (r = request_take_tenant(request, err)) < 0)
        return r;
    Bus__KeyRequest call = BUS__KEY_REQUEST__INIT;
    call.tenant = request->tenant.text;
    call.id = page.after.id;
    CLEANUP(message_freep) Bus__ApiKeys *found = NULL;
    r = ask(request, SUBJECT_BROKER ".key_list", &call.base, &bus__api_keys__descriptor, &found, err);
    if (r < 0)
        return r;

    json_auto_t *data = json_array();
    struct page_position last = { 0 };
    for (size_t i = 0; i < found->n_keys && i < page.limit; i++) {
        if (json_array_append_new(data, key_to_json(found->keys[i], NULL)) < 0)
            return error_no_memory(err);
        (void)text_copy(last.id, sizeof(last.id), found->keys[i]->id);
    }
    return page_reply(request, &page, TAKE(data), found->n_keys > page.limit ? &last : NULL, err);
}

int handle_key_revoke(struct request *request, struct error *err)
{
    int r = request_take_tenant(request, err);
    if (r < 0)
        return r;
    Bus__KeyRequest call = BUS__KEY_REQUEST__INIT;
    call.tenant = request->tenant.text;
    call.id = request_param(request, "key_id");
    call.is_from_operator = request->role == ROLE_OPERATOR;
    /* A key may revoke itself, and is still answered. */
    ticket_unbind_key();
    r = ask(request, SUBJECT_BROKER ".key_revoke", &call.base, NULL, NULL, err);
    /* If this fails, its streams are cut when the mirror has caught up by itself. */
    if (r == 0)
        (void)bucket_watch_catch_up(request->core->keys->watch, deadline_in(CORE_CALL_MS), err);
    return r < 0 ? r : http_reply(request->http, 204, NULL, "", 0, err);
}

/* A tenant's secrets: the same that the native dialect has. Values only go in. */
#include "lib/text.h"
#include "services/api/core/secret.h"
#include "services/api/e2b/control/control.h"
#include "services/api/e2b/control/page.h"
#include "services/api/http/json_text.h"
#include "services/api/json/field_map.h"
#include "services/api/json/value.h"

#include <string.h>

#define ID_PREFIX "sec_"
#define NAME_MAX_BYTES 128
#define VALUE_MAX_BYTES 8192

/* So that all of a tenant's fit in one message of the bus. */
#define METADATA_MAX_BYTES 8000

static json_t *secret_to_json(const Bus__Secret *secret)
{
    const struct member members[] = {
        { "secretID", json_sprintf(ID_PREFIX "%s", e2b_id_of(secret->id).text) },
        { "name", value_text(secret->name) },
        { "currentVersion", value_u64(secret->version) },
        { "metadata", json_loads(secret->metadata[0] ? secret->metadata : "{}", 0, NULL) },
        { "createdAt", value_time((int64_t)secret->created_at_ms) },
        { "updatedAt", value_time((int64_t)secret->updated_at_ms) },
        { "randomizedPlaceholder", json_false() },
        { "placeholder", json_sprintf("${e2b.secrets.%s}", secret->name) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

/* Leaves `out` empty if there is none. */
static int parse_metadata(struct e2b_request *request, struct buffer *out, struct error *err)
{
    static const struct map_limits limits = {
        .entries = 32, .key_bytes = 128, .text_bytes = 1024, .total_bytes = METADATA_MAX_BYTES
    };
    struct map_entry *entries = NULL;
    size_t count = 0;
    int r = field_map(request->body, "metadata", &limits, &request->arena, &entries, &count, err);
    if (r < 0 || !field_get(request->body, "metadata"))
        return r;
    for (size_t i = 0; i < count; i++)
        if (!json_is_string(entries[i].value))
            return field_wrong_shape(err, "metadata", "an object of strings");
    if (json_text_append(out, field_get(request->body, "metadata")) < 0 || buffer_append(out, "", 1) < 0)
        return error_no_memory(err);
    return out->size > METADATA_MAX_BYTES ? field_refuse(err, "metadata", "is larger than %d bytes", METADATA_MAX_BYTES)
                                          : 0;
}

/* `call` has its reference, a name or E2B's form of an ID. A status of 204 replies with nothing. */
static int ask_broker(struct e2b_request *request, const char *method, Bus__SecretRequest call, unsigned status,
                      struct error *err)
{
    char id[ID_SIZE];
    const char *digits = text_after(call.reference, ID_PREFIX);
    if (digits && e2b_id_parse(digits, "", id) == 0)
        call.reference = id;
    call.tenant = request->tenant.text;
    call.change_id = request->claim.uuid;
    CLEANUP(message_freep) Bus__Secret *secret = NULL;
    int r = secret_ask(request->core, method, &call, &secret, err);
    if (r < 0)
        return r;
    return status == 204 ? e2b_reply_status(request, status, err)
                         : e2b_reply(request, status, secret_to_json(secret), err);
}

static Bus__SecretRequest call_for(const char *reference)
{
    Bus__SecretRequest call = BUS__SECRET_REQUEST__INIT;
    call.reference = reference;
    return call;
}

static int store(struct e2b_request *request, const char *method, const char *reference, unsigned status,
                 struct error *err)
{
    Bus__SecretContent content = BUS__SECRET_CONTENT__INIT;
    content.content_case = BUS__SECRET_CONTENT__CONTENT_VALUE;
    CLEANUP(buffer_clear) struct buffer metadata = { 0 };
    if (field_require(request->body, "value", err) < 0 ||
        field_text(request->body, "value", VALUE_MAX_BYTES, &content.value, err) < 0 ||
        parse_metadata(request, &metadata, err) < 0)
        return error_kind_code(err->kind);

    Bus__SecretRequest call = call_for(reference);
    call.content = &content;
    call.metadata = metadata.size > 0 ? (const char *)metadata.data : "";
    return ask_broker(request, method, call, status, err);
}

int e2b_secret_create(struct e2b_request *request, struct error *err)
{
    const char *name = "";
    bool is_randomized = false;
    if (field_text(request->body, "name", NAME_MAX_BYTES, &name, err) < 0 ||
        field_flag(request->body, "randomizedPlaceholder", &is_randomized, err) < 0)
        return -EINVAL;
    if (is_randomized)
        return field_refuse(err, "randomizedPlaceholder", "is not supported by Berth");
    if (text_after(name, ID_PREFIX))
        return field_refuse(err, "name", "must not start with " ID_PREFIX ", as an ID does");
    return store(request, "secret_create", name, 201, err);
}

int e2b_secret_update(struct e2b_request *request, struct error *err)
{
    return store(request, "secret_rotate", request->params[0], 200, err);
}

int e2b_secret_get(struct e2b_request *request, struct error *err)
{
    return ask_broker(request, "secret_get", call_for(request->params[0]), 200, err);
}

int e2b_secret_delete(struct e2b_request *request, struct error *err)
{
    return ask_broker(request, "secret_delete", call_for(request->params[0]), 204, err);
}

int e2b_secret_list(struct e2b_request *request, struct error *err)
{
    CLEANUP(e2b_page_clear) struct e2b_page page = { 0 };
    int r = e2b_page_open(request, "secrets", &page, err);
    if (r < 0)
        return r;
    Bus__SecretListRequest call = BUS__SECRET_LIST_REQUEST__INIT;
    call.tenant = request->tenant.text;
    call.after_name = page.after.id;
    call.limit = (uint32_t)page.limit;
    CLEANUP(message_freep) Bus__Secrets *found = NULL;
    r = secret_list(request->core, &call, &found, err);
    if (r < 0)
        return r;

    for (size_t i = 0; i < found->n_secrets; i++)
        if (e2b_page_add(&page, secret_to_json(found->secrets[i]), 0, found->secrets[i]->name) < 0)
            return error_no_memory(err);
    page.has_more = found->more;
    return e2b_page_reply(request, &page, err);
}

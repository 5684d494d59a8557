#include "services/api/native/encryption/encryption.h"

#include "lib/seal.h"
#include "proto/broker.pb-c.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/spec/terms.h"

/* The broker checks each field. This only keeps a request small enough for the bus. */
#define TEXT_MAX_BYTES 8192

static json_t *vault_to_json(const Bus__TransitKey *transit)
{
    if (!transit)
        return json_null();
    const struct member members[] = {
        { "address", value_text(transit->address) },
        { "mount", value_text(transit->mount) },
        { "key", value_text(transit->name) },
        { "namespace", value_text_or_null(transit->vault_namespace) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

static json_t *key_to_json(const Bus__EncryptionKey *key)
{
    const struct member members[] = {
        { "type", value_text(key->transit ? "vault" : "direct") },
        { "state", value_text(key->is_withdrawn ? "withdrawn" : "active") },
        { "version", value_u64(key->version) },
        { "fingerprint", value_text_or_null(key->fingerprint) },
        { "vault", vault_to_json(key->transit) },
        { "created_at", value_time((int64_t)key->created_at_ms) },
        { "updated_at", value_time((int64_t)key->updated_at_ms) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

static int ask_broker(struct request *request, const char *subject, Bus__EncryptionRequest call, struct error *err)
{
    call.tenant = request->tenant.text;
    call.change_id = request->claim.uuid;
    CLEANUP(message_freep) Bus__EncryptionKey *key = NULL;
    int r = bus_call(request->core->bus, subject, &call.base, &bus__encryption_key__descriptor, &key,
                     deadline_in(CORE_CALL_MS), err);
    return r < 0 ? r : request_reply(request, 200, key_to_json(key), err);
}

static int parse_vault(json_t *vault, bool takes_token_alone, Bus__EncryptionRequest *call, Bus__TransitKey *transit,
                       struct error *err)
{
    static const char *const keys[] = { "address", "mount", "key", "namespace", "token", NULL };
    if (terms_check_keys(vault, "vault", keys, err) < 0 || field_require(vault, "vault.token", err) < 0 ||
        field_text(vault, "vault.token", TEXT_MAX_BYTES, &call->token, err) < 0)
        return -EINVAL;
    if (takes_token_alone && !field_get(vault, "address") && !field_get(vault, "mount") && !field_get(vault, "key") &&
        !field_get(vault, "namespace"))
        return 0;

    call->transit = transit;
    transit->mount = "transit";
    if (field_require(vault, "vault.address", err) < 0 || field_require(vault, "vault.key", err) < 0 ||
        field_text(vault, "vault.address", TEXT_MAX_BYTES, &transit->address, err) < 0 ||
        field_text(vault, "vault.mount", TEXT_MAX_BYTES, &transit->mount, err) < 0 ||
        field_text(vault, "vault.key", TEXT_MAX_BYTES, &transit->name, err) < 0 ||
        field_text(vault, "vault.namespace", TEXT_MAX_BYTES, &transit->vault_namespace, err) < 0)
        return -EINVAL;
    return 0;
}

static int parse_key(const json_t *body, struct buffer *key, struct error *err)
{
    if (!field_get(body, "key"))
        return field_wrong_shape(err, "key", "given, or else vault");
    int r = field_base64(body, "key", TEXT_MAX_BYTES, key, err);
    return r < 0 || key->size == SEAL_KEY_BYTES ? r : field_refuse(err, "key", "must be 32 bytes, in base64");
}

static int give_key(struct request *request, const char *subject, bool takes_token_alone, struct error *err)
{
    Bus__EncryptionRequest call = BUS__ENCRYPTION_REQUEST__INIT;
    Bus__TransitKey transit = BUS__TRANSIT_KEY__INIT;
    CLEANUP(plain_clear) struct buffer key = { 0 };
    json_t *vault = field_get(request->body, "vault");
    if (vault && field_get(request->body, "key"))
        return field_refuse(err, "key", "cannot be given with vault");
    int r = vault ? parse_vault(vault, takes_token_alone, &call, &transit, err) : parse_key(request->body, &key, err);
    call.key = field_of_buffer(&key);
    return r < 0 ? r : ask_broker(request, subject, call, err);
}

static int ask_plainly(struct request *request, const char *subject, struct error *err)
{
    return ask_broker(request, subject, (Bus__EncryptionRequest)BUS__ENCRYPTION_REQUEST__INIT, err);
}

int handle_encryption_key_get(struct request *request, struct error *err)
{
    return ask_plainly(request, SUBJECT_BROKER ".encryption_get", err);
}

int handle_encryption_key_set(struct request *request, struct error *err)
{
    return give_key(request, SUBJECT_BROKER ".encryption_set", false, err);
}

/* A misspelt field must not pass for the empty body, which rewraps under the same key. */
int handle_encryption_key_rotate(struct request *request, struct error *err)
{
    const char *subject = SUBJECT_BROKER ".encryption_rotate";
    return json_object_size(request->body) > 0 ? give_key(request, subject, false, err)
                                               : ask_plainly(request, subject, err);
}

int handle_encryption_key_withdraw(struct request *request, struct error *err)
{
    return ask_plainly(request, SUBJECT_BROKER ".encryption_withdraw", err);
}

int handle_encryption_key_restore(struct request *request, struct error *err)
{
    return give_key(request, SUBJECT_BROKER ".encryption_restore", true, err);
}

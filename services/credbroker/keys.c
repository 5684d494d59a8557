#include "services/credbroker/keys.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/id.h"
#include "lib/text.h"

#include <string.h>

struct addition {
    const Bus__KeyAddRequest *request;
    struct tenant_id tenant;
};

static int tenant_ensure(const struct entry *entry, void *context, struct error *err)
{
    struct addition *addition = context;
    if (entry->record->body_case == BUS__RECORD__BODY_ACCOUNT) {
        text_copy(addition->tenant.text, sizeof(addition->tenant.text), entry->record->tenant);
        return 0;
    }
    addition->tenant = tenant_id_new();
    Bus__Tenant tenant = BUS__TENANT__INIT;
    tenant.name = addition->request->tenant_name;
    tenant.created_at_ms = clock_unix_ms();
    Bus__Record next = BUS__RECORD__INIT;
    next.tenant = addition->tenant.text;
    next.body_case = BUS__RECORD__BODY_ACCOUNT;
    next.account = &tenant;
    return entry_write(entry, "", &next, err);
}

static int key_ensure(const struct entry *entry, void *context, struct error *err)
{
    const struct addition *addition = context;
    Bus__ApiKey key = BUS__API_KEY__INIT;
    if (entry->record->body_case == BUS__RECORD__BODY_API_KEY) {
        key = *entry->record->api_key;
        if (strcmp(key.tenant, addition->tenant.text) != 0)
            return error_refuse(err, ERROR_CONFLICT, "that key belongs to another tenant");
        if (key.is_operator || !addition->request->is_operator)
            return 0;
    } else {
        key.format = RECORD_FORMAT;
        key.tenant = addition->tenant.text;
        key.created_at_ms = clock_unix_ms();
    }
    key.is_operator = addition->request->is_operator;
    Bus__Record next = BUS__RECORD__INIT;
    next.tenant = key.tenant;
    next.body_case = BUS__RECORD__BODY_API_KEY;
    next.api_key = &key;
    return entry_write(entry, "", &next, err);
}

/* The copy is read before the record, so that a broker that was slow cannot replace a newer copy with an older one. */
static int key_publish_once(struct store *store, struct record_key key, struct entry *out, struct error *err)
{
    const char *hash = record_key_id(&key);
    CLEANUP(message_freep) Bus__ApiKey *copy = NULL;
    uint64_t revision = 0;
    int r = bucket_get(store->bus, BUCKET_KEYS, hash, &bus__api_key__descriptor, &copy, &revision, err);
    if (r < 0 && r != -ENOENT)
        return r;
    r = store_read(store, key, out, err);
    if (r < 0)
        return r;
    if (out->record->body_case != BUS__RECORD__BODY_API_KEY)
        return error_set(err, -EBADMSG, "the record %s holds no key", key.text);
    if (copy && copy->version == out->record->version)
        return 0;
    out->record->api_key->version = out->record->version;
    return bucket_swap(store->bus, BUCKET_KEYS, hash, &out->record->api_key->base, revision, err);
}

static int key_publish(struct store *store, struct record_key key, struct entry *out, struct error *err)
{
    unsigned races = 0;
    int r;
    do
        r = key_publish_once(store, key, out, err);
    while (store_lost_race(&r, &races, err));
    return r;
}

int key_add(struct store *store, const Bus__KeyAddRequest *request, struct entry *out, struct error *err)
{
    if (!name_is_valid(request->tenant_name))
        return error_refuse(err, ERROR_INVALID, "a tenant's name is 1 to %d letters, digits, - and _", NAME_SIZE - 1);
    if (request->key_hash.len != DIGEST_BYTES)
        return error_refuse(err, ERROR_INVALID, "a key's hash has %d bytes", DIGEST_BYTES);
    char hash[2 * DIGEST_BYTES + 1];
    text_hex(request->key_hash.data, DIGEST_BYTES, hash);

    struct addition addition = { request };
    int r = store_change(store, record_key_of("tenant", request->tenant_name), "", tenant_ensure, &addition, err);
    if (r == 0)
        r = store_change(store, record_key_of("key", hash), "", key_ensure, &addition, err);
    return r < 0 ? r : key_publish(store, record_key_of("key", hash), out, err);
}

int keys_publish(struct store *store, struct error *err)
{
    CLEANUP(row_clear) struct row row = { 0 };
    CLEANUP(entry_clear) struct entry entry = { 0 };
    int r = 0;
    while (r == 0 && (r = replica_next(store->replica, "key_", &row, err)) > 0)
        r = key_publish(store, row.key, &entry, err);
    return r;
}

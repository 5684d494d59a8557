#include "services/credbroker/keys.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/text.h"
#include "services/credbroker/accounts.h"
#include "services/credbroker/copies.h"

#include <string.h>

#define PREFIX "key_"
#define ID_LENGTH (sizeof(PREFIX) - 1 + 16)

struct addition {
    const Bus__KeyAddRequest *request;
    const char *tenant;
};

struct record_key key_id_of(struct record_key key)
{
    key.text[ID_LENGTH] = '\0';
    return key;
}

int key_next(struct store *store, const char *tenant, struct row *row, struct error *err)
{
    int r;
    do
        r = replica_next_of(store->replica, tenant, PREFIX, row, err);
    while (r > 0 && (row->record->body_case != BUS__RECORD__BODY_API_KEY || row->record->api_key->revoked_at_ms));
    return r;
}

static int key_write(const struct entry *entry, Bus__ApiKey *key, struct error *err)
{
    Bus__Record next = BUS__RECORD__INIT;
    next.tenant = key->tenant;
    next.body_case = BUS__RECORD__BODY_API_KEY;
    next.api_key = key;
    return entry_write(entry, "", &next, err);
}

static int room_check(struct store *store, const char *tenant, struct error *err)
{
    CLEANUP(row_clear) struct row row = { 0 };
    size_t count = 0;
    int r;
    while ((r = key_next(store, tenant, &row, err)) > 0)
        count++;
    if (r == 0 && count >= KEYS_PER_TENANT_MAX)
        return error_refuse(err, ERROR_QUOTA, "a tenant has at most %d API keys: revoke one", KEYS_PER_TENANT_MAX);
    return r;
}

static int refuse_taken(struct error *err)
{
    return error_refuse(err, ERROR_CONFLICT, "that key is revoked, or belongs to another tenant");
}

static int key_ensure(const struct entry *entry, void *context, struct error *err)
{
    const struct addition *addition = context;
    const Bus__KeyAddRequest *request = addition->request;
    Bus__ApiKey key = BUS__API_KEY__INIT;
    if (entry->record->body_case == BUS__RECORD__BODY_API_KEY) {
        key = *entry->record->api_key;
        if (key.revoked_at_ms || strcmp(key.tenant, addition->tenant) != 0)
            return refuse_taken(err);
        if (key.is_operator || !request->is_operator)
            return 0;
    } else {
        int r = room_check(entry->store, addition->tenant, err);
        if (r < 0)
            return r;
        key.format = RECORD_FORMAT;
        key.tenant = addition->tenant;
        key.created_at_ms = clock_unix_ms();
        key.role = request->role;
        key.name = request->name;
        key.expires_at_ms = request->expires_at_ms;
    }
    key.is_operator = request->is_operator;
    return key_write(entry, &key, err);
}

/* The request may be a late copy, whose tenant has been erased since. That has revoked the key. */
static int tenant_ensure(struct store *store, const char *name, const char *hash, struct entry *out, struct error *err)
{
    int r = store_read(store, record_key_of("key", hash), out, err);
    if (r < 0)
        return r;
    if (out->record->body_case == BUS__RECORD__BODY_API_KEY && out->record->api_key->revoked_at_ms)
        return refuse_taken(err);
    Bus__AccountRequest naming = BUS__ACCOUNT_REQUEST__INIT;
    naming.reference = name;
    return account_create(store, &naming, out, err);
}

int key_add(struct store *store, const Bus__KeyAddRequest *request, struct entry *out, struct error *err)
{
    if (request->key_hash.len != DIGEST_BYTES)
        return error_refuse(err, ERROR_INVALID, "a key's hash has %d bytes", DIGEST_BYTES);
    char hash[2 * DIGEST_BYTES + 1];
    text_hex(request->key_hash.data, DIGEST_BYTES, hash);

    CLEANUP(entry_clear) struct entry owner = { 0 };
    int r = *request->tenant ? account_find(store, request->tenant, &owner, err)
                             : tenant_ensure(store, request->tenant_name, hash, &owner, err);
    if (r < 0)
        return r;
    const Bus__Account *account = owner.record->account;
    if (account->state >= BUS__ACCOUNT__STATE__ERASING)
        return error_refuse(err, ERROR_PRECONDITION, "the tenant \"%s\" is erased, or is being", account->name);
    struct addition addition = { request, account->id };
    r = store_change(store, record_key_of("key", hash), "", key_ensure, &addition, err);
    return r < 0 ? r : copy_publish(store, record_key_of("key", hash), out, err);
}

static int key_end(const struct entry *entry, void *context, struct error *err)
{
    const Bus__KeyRequest *request = context;
    Bus__ApiKey key = *entry->record->api_key;
    if (key.is_operator && !request->is_from_operator)
        return error_refuse(err, ERROR_FORBIDDEN, "only an operator may revoke an operator's key");
    if (key.revoked_at_ms)
        return 0;
    key.revoked_at_ms = clock_unix_ms();
    return key_write(entry, &key, err);
}

int key_revoke(struct store *store, const Bus__KeyRequest *request, struct entry *out, struct error *err)
{
    CLEANUP(row_clear) struct row row = { 0 };
    int r = store_catch_up(store, err);
    if (r == 0 && text_after(request->id, PREFIX) && strlen(request->id) == ID_LENGTH)
        r = replica_next_of(store->replica, request->tenant, request->id, &row, err);
    if (r >= 0 && (!row.record || row.record->body_case != BUS__RECORD__BODY_API_KEY))
        return error_refuse(err, ERROR_NOT_FOUND, "there is no key %.64s", request->id);
    if (r > 0)
        r = store_change(store, row.key, "", key_end, (void *)request, err);
    return r < 0 ? r : copy_publish(store, row.key, out, err);
}

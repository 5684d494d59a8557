#include "services/credbroker/keyring.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/random.h"
#include "services/credbroker/field.h"
#include "services/credbroker/transit.h"
#include "services/credbroker/wrapping.h"

#include <openssl/crypto.h>
#include <string.h>

#define FINGERPRINT_DIGITS 16

_Static_assert(DATA_KEY_BYTES == SEAL_KEY_BYTES, "a data key seals secrets");

int keyring_check_master(struct keyring *keyring, bool replaces, struct error *err)
{
    /* Workers take the check in the bucket to mean that no tenant's key is missing from it. */
    int r = store_heal(keyring->store, "keyring_", err);
    return r < 0 ? r : master_check(keyring->store, &keyring->masters, replaces, err);
}

static int stored_of(const struct entry *entry, const Bus__TenantKey **out, struct error *err)
{
    if (entry->record->body_case != BUS__RECORD__BODY_TENANT_KEY)
        return error_refuse(err, ERROR_NOT_FOUND, "the tenant has no encryption key");
    *out = entry->record->tenant_key;
    return 0;
}

int keyring_read(struct keyring *keyring, const char *tenant, struct entry *out, struct error *err)
{
    const Bus__TenantKey *stored;
    int r = store_read(keyring->store, record_key_of("keyring", tenant), out, err);
    return r < 0 ? r : stored_of(out, &stored, err);
}

/* A stored key, and whose it is. */
struct holding {
    struct keyring *keyring;
    const char *tenant;
    const Bus__TenantKey *stored;
};

static struct wrapper wrapper_of(const struct holding *holding, const Bus__TransitKey *transit, struct span credential)
{
    return (struct wrapper){ holding->keyring->outbound, holding->tenant, transit, credential };
}

static int credential_open(const struct holding *holding, struct buffer *out, struct error *err)
{
    if (holding->stored->facts->is_withdrawn) {
        error_format(err, ERROR_CONFLICT, 0, "the tenant's encryption key is withdrawn; restore it first");
        return error_negative(data_key_mark_withdrawn(err));
    }
    struct record_key context = record_key_of("credential", holding->tenant);
    struct span sealed = span_of_field(holding->stored->credential);
    return unseal(master_for(&holding->keyring->masters, context.text, sealed), context.text, sealed, out, err);
}

static int credential_seal(const struct holding *holding, struct span plain, struct buffer *out, struct error *err)
{
    CLEANUP(seal_key_clear) struct seal_key master = { 0 };
    int r = master_current(holding->keyring->store, &holding->keyring->masters, &master, err);
    return r < 0 ? r : seal(&master, record_key_of("credential", holding->tenant).text, plain, out, err);
}

static int data_key_open(const struct holding *holding, struct seal_key *out, struct error *err)
{
    CLEANUP(plain_clear) struct buffer credential = { 0 };
    int r = credential_open(holding, &credential, err);
    if (r < 0)
        return r;
    struct wrapper wrapper =
        wrapper_of(holding, holding->stored->facts->transit, (struct span){ credential.data, credential.size });
    r = wrapping_open(&wrapper, holding->stored, out, err);
    if (r != -EACCES)
        return r;
    error_prefix(err, "the tenant's encryption key is withdrawn");
    return data_key_mark_withdrawn(err);
}

static int data_key_ask(const void *holding, void *out, uint64_t *keep_ms, struct error *err)
{
    *keep_ms = KEYRING_KEEP_MS;
    return data_key_open(holding, out, err);
}

int keyring_data_key(struct keyring *keyring, const char *tenant, bool wants_fresh, struct data_key *out,
                     struct error *err)
{
    CLEANUP(entry_clear) struct entry entry = { 0 };
    int r = keyring_read(keyring, tenant, &entry, err);
    if (r == -ENOENT)
        *out = (struct data_key){ 0 };
    if (r < 0)
        return r == -ENOENT ? 0 : r;

    struct holding holding = { keyring, tenant, entry.record->tenant_key };
    struct question question = { tenant, entry.record->version, wants_fresh, data_key_ask, &holding };
    CLEANUP(seal_key_clear) struct seal_key key = { 0 };
    r = holding.stored->facts->transit ? memo_get(&keyring->unwrapped, &question, &key, err)
                                       : data_key_open(&holding, &key, err);
    if (r < 0)
        return r;
    out->is_set = true;
    memcpy(out->bytes, key.bytes, sizeof(out->bytes));
    return 0;
}

struct change {
    struct holding holding;
    const Bus__EncryptionRequest *request;
};

/* What the request gives to wrap with. A token alone is for `transit`, which may be NULL. */
static int wrapper_parse(const struct change *change, const Bus__TransitKey *transit, struct wrapper *out,
                         struct error *err)
{
    const Bus__EncryptionRequest *request = change->request;
    if (transit && request->key.len > 0)
        return field_reject(err, "key", "cannot be given for a key that is kept in Vault");
    if (!transit && request->key.len != SEAL_KEY_BYTES)
        return field_reject(err, "key", "must be 32 bytes, in base64");
    struct span token = { (const uint8_t *)request->token, strlen(request->token) };
    *out = wrapper_of(&change->holding, transit, transit ? token : span_of_field(request->key));
    return transit ? transit_check(transit, request->token, err) : 0;
}

/* What the tenant has just given is at fault, and asking again will not help. */
static int blame_request(int r, const struct wrapper *wrapper, struct error *err)
{
    if (r != -EACCES && r != -EPERM)
        return r;
    err->kind = ERROR_INVALID;
    error_add_detail(err, "field", wrapper->transit ? "vault" : "key");
    return -EINVAL;
}

/* Without a wrapper, the key is withdrawn. */
static int stored_write(const struct entry *entry, const struct change *change, Bus__TenantKey stored,
                        const struct wrapper *wrapper, struct error *err)
{
    const struct holding *holding = &change->holding;
    CLEANUP(buffer_clear) struct buffer credential = { 0 };
    int r = wrapper ? credential_seal(holding, wrapper->credential, &credential, err) : 0;
    Bus__EncryptionKey facts = *stored.facts;
    facts.is_withdrawn = !wrapper;
    facts.updated_at_ms = clock_unix_ms();
    stored.facts = &facts;
    stored.credential = field_of_buffer(&credential);
    Bus__Record next = BUS__RECORD__INIT;
    next.tenant = holding->tenant;
    next.body_case = BUS__RECORD__BODY_TENANT_KEY;
    next.tenant_key = &stored;
    return r < 0 ? r : entry_write(entry, change->request->change_id, &next, err);
}

static int wrap_and_write(const struct entry *entry, const struct change *change, const struct wrapper *wrapper,
                          const struct seal_key *data_key, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer wrapped = { 0 };
    CLEANUP(buffer_clear) struct buffer check = { 0 };
    CLEANUP(seal_key_clear) struct seal_key unwrapped = { 0 };
    int r = wrapping_make(wrapper, data_key, &wrapped, &check, err);
    Bus__TenantKey stored = BUS__TENANT_KEY__INIT;
    stored.wrapped = field_of_buffer(&wrapped);
    stored.check = field_of_buffer(&check);
    if (r == 0)
        r = wrapping_open(wrapper, &stored, &unwrapped, err);
    if (r < 0)
        return blame_request(r, wrapper, err);

    struct digest fingerprint = digest_of(wrapper->credential.data, wrapper->credential.size);
    fingerprint.hex[wrapper->transit ? 0 : FINGERPRINT_DIGITS] = '\0';
    const Bus__TenantKey *last = change->holding.stored;
    Bus__EncryptionKey facts = BUS__ENCRYPTION_KEY__INIT;
    facts.fingerprint = fingerprint.hex;
    facts.transit = (Bus__TransitKey *)wrapper->transit;
    facts.version = last ? last->facts->version + 1 : 1;
    facts.created_at_ms = last ? last->facts->created_at_ms : clock_unix_ms();
    stored.facts = &facts;
    return stored_write(entry, change, stored, wrapper, err);
}

static bool transits_are_same(const Bus__TransitKey *a, const Bus__TransitKey *b)
{
    if (!a || !b)
        return a == b;
    return strcmp(a->address, b->address) == 0 && strcmp(a->mount, b->mount) == 0 && strcmp(a->name, b->name) == 0 &&
           strcmp(a->vault_namespace, b->vault_namespace) == 0;
}

static bool is_in_use(const struct holding *holding, const struct wrapper *wrapper)
{
    CLEANUP(plain_clear) struct buffer credential = { 0 };
    return transits_are_same(holding->stored->facts->transit, wrapper->transit) &&
           credential_open(holding, &credential, &(struct error){ 0 }) == 0 &&
           credential.size == wrapper->credential.size &&
           CRYPTO_memcmp(credential.data, wrapper->credential.data, credential.size) == 0;
}

static int change_set(const struct entry *entry, void *context, struct error *err)
{
    struct change *change = context;
    struct wrapper wrapper;
    int r = wrapper_parse(change, change->request->transit, &wrapper, err);
    if (r < 0)
        return r;
    if (stored_of(entry, &change->holding.stored, err) == 0)
        return is_in_use(&change->holding, &wrapper)
                   ? 0
                   : error_refuse(err, ERROR_CONFLICT, "the tenant has an encryption key; rotate or restore it");
    CLEANUP(seal_key_clear) struct seal_key data_key = { 0 };
    random_fill(data_key.bytes, sizeof(data_key.bytes));
    return wrap_and_write(entry, change, &wrapper, &data_key, err);
}

static int change_rotate(const struct entry *entry, void *context, struct error *err)
{
    struct change *change = context;
    const Bus__EncryptionRequest *request = change->request;
    int r = stored_of(entry, &change->holding.stored, err);
    if (r < 0)
        return r;

    /* Vault wraps with the newest version of its key. */
    const Bus__TransitKey *transit = change->holding.stored->facts->transit;
    CLEANUP(plain_clear) struct buffer token = { 0 };
    struct wrapper wrapper;
    if (transit && !request->transit && request->key.len == 0 && !*request->token) {
        r = credential_open(&change->holding, &token, err);
        wrapper = wrapper_of(&change->holding, transit, (struct span){ token.data, token.size });
    } else {
        r = wrapper_parse(change, request->transit, &wrapper, err);
    }
    CLEANUP(seal_key_clear) struct seal_key data_key = { 0 };
    if (r == 0)
        r = data_key_open(&change->holding, &data_key, err);
    return r < 0 ? r : wrap_and_write(entry, change, &wrapper, &data_key, err);
}

static int change_withdraw(const struct entry *entry, void *context, struct error *err)
{
    struct change *change = context;
    int r = stored_of(entry, &change->holding.stored, err);
    return r < 0 ? r : stored_write(entry, change, *change->holding.stored, NULL, err);
}

static int change_restore(const struct entry *entry, void *context, struct error *err)
{
    struct change *change = context;
    int r = stored_of(entry, &change->holding.stored, err);
    if (r < 0)
        return r;

    /* The Vault may have a new address by now. */
    Bus__TenantKey stored = *change->holding.stored;
    Bus__EncryptionKey facts = *stored.facts;
    if (facts.transit && change->request->transit)
        facts.transit = change->request->transit;
    stored.facts = &facts;
    struct wrapper wrapper;
    r = wrapper_parse(change, facts.transit, &wrapper, err);
    if (r < 0)
        return r;
    CLEANUP(seal_key_clear) struct seal_key data_key = { 0 };
    r = wrapping_open(&wrapper, &stored, &data_key, err);
    return r < 0 ? blame_request(r, &wrapper, err) : stored_write(entry, change, stored, &wrapper, err);
}

static int change_run(struct keyring *keyring, const Bus__EncryptionRequest *request, store_change_fn *apply,
                      struct error *err)
{
    struct change change = { { keyring, request->tenant }, request };
    return store_change(keyring->store, record_key_of("keyring", request->tenant), request->change_id, apply, &change,
                        err);
}

int keyring_set(struct keyring *keyring, const Bus__EncryptionRequest *request, struct error *err)
{
    return change_run(keyring, request, change_set, err);
}

int keyring_rotate(struct keyring *keyring, const Bus__EncryptionRequest *request, struct error *err)
{
    return change_run(keyring, request, change_rotate, err);
}

int keyring_withdraw(struct keyring *keyring, const Bus__EncryptionRequest *request, struct error *err)
{
    return change_run(keyring, request, change_withdraw, err);
}

int keyring_restore(struct keyring *keyring, const Bus__EncryptionRequest *request, struct error *err)
{
    return change_run(keyring, request, change_restore, err);
}

static bool is_under_older_master(const struct keyring *keyring, const Bus__Record *record)
{
    return record->body_case == BUS__RECORD__BODY_TENANT_KEY &&
           master_is_older(&keyring->masters, record_key_of("credential", record->tenant).text,
                           span_of_field(record->tenant_key->credential));
}

static int change_renew(const struct entry *entry, void *keyring, struct error *err)
{
    if (!is_under_older_master(keyring, entry->record))
        return 0;
    Bus__TenantKey stored = *entry->record->tenant_key;
    struct holding holding = { keyring, entry->record->tenant, &stored };
    CLEANUP(plain_clear) struct buffer plain = { 0 };
    CLEANUP(buffer_clear) struct buffer sealed = { 0 };
    int r = credential_open(&holding, &plain, err);
    if (r < 0 || (r = credential_seal(&holding, (struct span){ plain.data, plain.size }, &sealed, err)) < 0)
        return r;
    stored.credential = field_of_buffer(&sealed);
    Bus__Record next = *entry->record;
    next.tenant_key = &stored;
    return entry_write(entry, "", &next, err);
}

int keyring_renew(struct keyring *keyring, const struct row *row, struct error *err)
{
    if (!is_under_older_master(keyring, row->record))
        return 0;
    int r = store_change(keyring->store, row->key, "", change_renew, keyring, err);
    return r < 0 ? r : 1;
}

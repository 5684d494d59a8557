#include "services/api/core/keyring.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/mirror.h"
#include "lib/text.h"
#include "proto/broker.pb-c.h"

#include <string.h>

static int store_key(struct mirror *mirror, const char *hash, const void *value, struct error *err)
{
    const Bus__ApiKey *key = value;
    return sql_run(mirror->sql, "REPLACE INTO records VALUES (?, ?)", SQL_ARGS(SQL_TEXT(hash), SQL_MESSAGE(key)), err);
}

int keyring_start(struct bus *bus, struct mirror **out, struct error *err)
{
    static const struct mirror_kind kind = {
        .bucket = BUCKET_KEYS,
        .type = &bus__api_key__descriptor,
        .schema = "CREATE TABLE records (key TEXT PRIMARY KEY, record BLOB) WITHOUT ROWID",
        .store = store_key,
    };
    return mirror_start(bus, &kind, out, err);
}

bool credential_has_form(const char *text, const char *prefix, size_t digit_count)
{
    const char *digits = text_after(text, prefix);
    return digits && strlen(digits) == digit_count && strspn(digits, "0123456789abcdef") == digit_count;
}

static int take_tenant(void *tenant, const void *record)
{
    const Bus__ApiKey *key = record;
    return tenant_id_parse(key->tenant, tenant);
}

int keyring_identify(struct core *core, const char *key, struct tenant_id *out, struct error *err)
{
    if (!key)
        return error_refuse(err, ERROR_UNAUTHORIZED, "an API key is needed: send Authorization: Bearer KEY");
    if (!credential_has_form(key, API_KEY_PREFIX, API_KEY_DIGITS))
        return error_refuse(err, ERROR_UNAUTHORIZED, "the API key is malformed: it is %s and %d hex digits",
                            API_KEY_PREFIX, API_KEY_DIGITS);

    struct digest hash = digest_of(key, strlen(key));
    struct tenant_id tenant = { 0 };
    int r = mirror_visit(core->keys, "SELECT record FROM records WHERE key = ?", SQL_ARGS(SQL_TEXT(hash.hex)),
                         take_tenant, &tenant, err);
    if (r < 0)
        return r;

    /* A key works from the moment it is made, which may be before the mirror has it. */
    if (!tenant.text[0]) {
        CLEANUP(message_freep) Bus__ApiKey *record = NULL;
        r = bucket_get(core->bus, BUCKET_KEYS, hash.hex, &bus__api_key__descriptor, &record, NULL, err);
        if (r < 0)
            return r == -ENOENT ? error_refuse(err, ERROR_UNAUTHORIZED, "the API key is not known") : r;
        if (take_tenant(&tenant, record) < 0)
            return error_set(err, -EBADMSG, "the key's record names no tenant");
    }
    *out = tenant;
    return 0;
}

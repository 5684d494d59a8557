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

/* `out` is for message_free(). */
static int key_find(struct core *core, const char *key, Bus__ApiKey **out, struct error *err)
{
    if (!key)
        return error_refuse(err, ERROR_UNAUTHORIZED, "an API key is needed: send Authorization: Bearer KEY");
    if (!credential_has_form(key, API_KEY_PREFIX, API_KEY_DIGITS))
        return error_refuse(err, ERROR_UNAUTHORIZED, "the API key is malformed: it is %s and %d hex digits",
                            API_KEY_PREFIX, API_KEY_DIGITS);

    struct digest hash = digest_of(key, strlen(key));
    int r = mirror_visit(core->keys, "SELECT record FROM records WHERE key = ?", SQL_ARGS(SQL_TEXT(hash.hex)),
                         mirror_copy_record, out, err);
    if (r < 0 || *out)
        return r;

    /* A key works from the moment it is made, which may be before the mirror has it. */
    r = bucket_get(core->bus, BUCKET_KEYS, hash.hex, &bus__api_key__descriptor, out, NULL, err);
    return r == -ENOENT ? error_refuse(err, ERROR_UNAUTHORIZED, "the API key is not known") : r;
}

int keyring_identify(struct core *core, const char *key, struct tenant_id *out, struct error *err)
{
    CLEANUP(message_freep) Bus__ApiKey *record = NULL;
    int r = key_find(core, key, &record, err);
    if (r == 0 && tenant_id_parse(record->tenant, out) < 0)
        return error_set(err, -EBADMSG, "the key's record names no tenant");
    return r;
}

int keyring_admit_operator(struct core *core, const char *key, struct error *err)
{
    CLEANUP(message_freep) Bus__ApiKey *record = NULL;
    int r = key_find(core, key, &record, err);
    if (r == 0 && !record->is_operator)
        return error_refuse(err, ERROR_FORBIDDEN, "only an operator's key may manage hosts");
    return r;
}

#include "services/api/core/keyring.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/mirror.h"
#include "lib/text.h"
#include "services/api/core/tenant.h"
#include "services/api/core/ticket.h"

#include <string.h>

static int store_key(struct mirror *mirror, const char *hash, const void *value, struct error *err)
{
    const Bus__ApiKey *key = value;
    if (key->revoked_at_ms)
        tickets_revoke_key(hash);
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

const char *const role_names[] = { "viewer", "member", "admin", "operator", NULL };

/* A role from a newer release gets the least. */
enum role role_of(const Bus__ApiKey *key)
{
    if (key->is_operator)
        return ROLE_OPERATOR;
    return key->role == BUS__API_KEY__ROLE__ADMIN    ? ROLE_ADMIN
           : key->role == BUS__API_KEY__ROLE__MEMBER ? ROLE_MEMBER
                                                     : ROLE_VIEWER;
}

/* `out` is for message_free(). The leader is asked, so that a revocation holds at once on every API. While it is being
 * elected the mirror stands in, so that commands go on. */
static int key_find(struct core *core, const char *key, Bus__ApiKey **out, struct error *err)
{
    if (!key)
        return error_refuse(err, ERROR_UNAUTHORIZED, "an API key is needed: send Authorization: Bearer KEY");
    if (!credential_has_form(key, API_KEY_PREFIX, API_KEY_DIGITS))
        return error_refuse(err, ERROR_UNAUTHORIZED, "the API key is malformed: it is %s and %d hex digits",
                            API_KEY_PREFIX, API_KEY_DIGITS);

    struct digest hash = digest_of(key, strlen(key));
    ticket_bind_key(&hash);
    int r = bucket_get_briefly(core->bus, BUCKET_KEYS, hash.hex, &bus__api_key__descriptor, out, err);
    if (r < 0 && r != -ENOENT)
        r = mirror_visit(core->keys, "SELECT record FROM records WHERE key = ?", SQL_ARGS(SQL_TEXT(hash.hex)),
                         mirror_copy_record, out, err);
    if (r == 0 && !*out)
        r = bucket_get(core->bus, BUCKET_KEYS, hash.hex, &bus__api_key__descriptor, out, NULL, err);
    return r == -ENOENT ? error_refuse(err, ERROR_UNAUTHORIZED, "the API key is not known") : r;
}

int keyring_admit(struct core *core, const char *key, enum role needed, struct identity *out, struct error *err)
{
    CLEANUP(message_freep) Bus__ApiKey *record = NULL;
    int r = key_find(core, key, &record, err);
    if (r < 0)
        return r;
    if (record->revoked_at_ms) {
        /* Or the mirror, a moment behind, could cut off this answer. */
        ticket_unbind_key();
        return error_refuse(err, ERROR_UNAUTHORIZED, "the API key has been revoked");
    }
    if (record->expires_at_ms && record->expires_at_ms <= clock_unix_ms())
        return error_refuse(err, ERROR_UNAUTHORIZED, "the API key has expired");
    if (tenant_id_parse(record->tenant, &out->tenant) < 0)
        return error_set(err, -EBADMSG, "the key's record names no tenant");
    if (record->expires_at_ms)
        ticket_expire_key_at(record->expires_at_ms);
    out->role = role_of(record);
    r = ticket_enter(out->tenant, false, err);
    if (r == 0)
        r = tenant_admit(core, out->tenant, out->role != ROLE_OPERATOR, err);
    if (r < 0 || out->role >= needed)
        return r;
    r = error_refuse(err, ERROR_FORBIDDEN, "this needs a key with the role %s, and that key has the role %s",
                     role_names[needed], role_names[out->role]);
    error_add_detail(err, "reason", "role");
    return r;
}

int keyring_identify(struct core *core, const char *key, struct tenant_id *out, struct error *err)
{
    struct identity identity;
    int r = keyring_admit(core, key, ROLE_MEMBER, &identity, err);
    if (r == 0)
        *out = identity.tenant;
    return r;
}

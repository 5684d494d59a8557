#include "services/api/core/sign_in.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/random.h"
#include "lib/seal.h"
#include "lib/text.h"

#include <jansson.h>
#include <string.h>

/* Where a code's record lies, and what opens it. The first does not give away the second. */
struct locker {
    char name[sizeof("sign_in_") + (size_t)2 * DIGEST_BYTES];
    struct seal_key key;
};

static void locker_clear(struct locker *locker)
{
    seal_key_clear(&locker->key);
}

static struct locker locker_of(const char *code)
{
    struct locker locker;
    memcpy(locker.key.bytes, digest_of(code, strlen(code)).bytes, sizeof(locker.key.bytes));
    (void)text_format(locker.name, sizeof(locker.name), "sign_in_%s", digest_of(&locker.key, sizeof(locker.key)).hex);
    return locker;
}

int sign_in_offer(struct core *core, const char *key, uint64_t expires_at_ms, struct sign_in_code *out,
                  struct error *err)
{
    uint8_t bytes[SIGN_IN_CODE_DIGITS / 2];
    struct sign_in_code code;
    random_fill(bytes, sizeof(bytes));
    text_hex(bytes, sizeof(bytes), code.text);

    json_auto_t *record = json_pack("{sssI}", "key", key, "expires_at_ms", (json_int_t)expires_at_ms);
    CLEANUP(freep) char *plain = json_dumps(record, JSON_COMPACT);
    if (!plain)
        return error_no_memory(err);
    CLEANUP(locker_clear) struct locker locker = locker_of(code.text);
    CLEANUP(buffer_clear) struct buffer sealed = { 0 };
    int r = seal(&locker.key, locker.name, (struct span){ (const uint8_t *)plain, strlen(plain) }, &sealed, err);
    if (r == 0)
        r = bucket_put_packed(core->bus, BUCKET_IDEMPOTENCY, locker.name, sealed.data, sealed.size, err);
    if (r == 0)
        *out = code;
    return r;
}

static int refuse(struct error *err)
{
    return error_refuse(err, ERROR_UNAUTHORIZED, "this sign-in code has been used, has expired, or was never made");
}

int sign_in_redeem(struct core *core, const char *code, struct buffer *key, struct error *err)
{
    CLEANUP(locker_clear) struct locker locker = locker_of(code);
    CLEANUP(packed_clear) ProtobufCBinaryData sealed = { 0 };
    uint64_t revision = 0;
    int r = bucket_get_packed(core->bus, BUCKET_IDEMPOTENCY, locker.name, &sealed, &revision, err);
    /* Of those who race with one code, only one deletes this revision. */
    if (r == 0)
        r = bucket_delete_at(core->bus, BUCKET_IDEMPOTENCY, locker.name, revision, err);
    if (r < 0)
        return r == -ENOENT || r == -EEXIST ? refuse(err) : r;

    CLEANUP(plain_clear) struct buffer plain = { 0 };
    r = unseal(&locker.key, locker.name, span_of_field(sealed), &plain, err);
    if (r < 0)
        return r;
    json_auto_t *record = json_loadb((const char *)plain.data, plain.size, 0, NULL);
    const char *text = NULL;
    json_int_t expires_at_ms = 0;
    if (json_unpack(record, "{sssI}", "key", &text, "expires_at_ms", &expires_at_ms) < 0)
        return error_set(err, -EBADMSG, "the record of a sign-in code is damaged");
    if ((uint64_t)expires_at_ms <= clock_unix_ms())
        return refuse(err);
    return buffer_printf(key, "%s", text) < 0 ? error_no_memory(err) : 0;
}

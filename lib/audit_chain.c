#include "lib/audit_chain.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <inttypes.h>
#include <string.h>

#define PUBLIC_KEY_BYTES 32
#define SIGNATURE_BYTES 64

static void context_freep(EVP_MD_CTX **context)
{
    EVP_MD_CTX_free(*context);
}

static void key_freep(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static const char *text_of(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static uint64_t number_of(const json_t *object, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

/* From malloc, or NULL. */
static char *write_without(const json_t *object, const char *name)
{
    json_auto_t *copy = json_copy((json_t *)object);
    json_object_del(copy, name);
    return json_dumps(copy, JSON_COMPACT | JSON_SORT_KEYS);
}

static bool parse_hex(const char *text, uint8_t *out, size_t size)
{
    size_t parsed;
    return strlen(text) == 2 * size && OPENSSL_hexstr2buf_ex(out, size, &parsed, text, '\0') == 1;
}

int audit_record_hash(const json_t *record, struct digest *out)
{
    CLEANUP(freep) char *text = write_without(record, "hash");
    if (!text)
        return -EINVAL;
    *out = digest_of(text, strlen(text));
    return 0;
}

int audit_public_key(EVP_PKEY *key, char out[AUDIT_PUBLIC_KEY_SIZE])
{
    uint8_t bytes[PUBLIC_KEY_BYTES];
    size_t size = sizeof(bytes);
    if (EVP_PKEY_get_id(key) != EVP_PKEY_ED25519 || EVP_PKEY_get_raw_public_key(key, bytes, &size) != 1)
        return -EINVAL;
    text_hex(bytes, size, out);
    return 0;
}

int audit_seal_sign(json_t *seal, EVP_PKEY *key)
{
    char hex[2 * SIGNATURE_BYTES + 1];
    if (audit_public_key(key, hex) < 0 || json_object_set_new(seal, "public_key", json_string(hex)) < 0)
        return -EINVAL;

    CLEANUP(freep) char *text = write_without(seal, "signature");
    CLEANUP(context_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
    uint8_t signature[SIGNATURE_BYTES];
    size_t size = sizeof(signature);
    if (!text || !context || EVP_DigestSignInit(context, NULL, NULL, NULL, key) != 1 ||
        EVP_DigestSign(context, signature, &size, (const uint8_t *)text, strlen(text)) != 1)
        return -ENOMEM;
    text_hex(signature, size, hex);
    return json_object_set_new(seal, "signature", json_string(hex)) < 0 ? -ENOMEM : 0;
}

bool audit_seal_is_signed(const json_t *seal, const char *public_key)
{
    uint8_t key_bytes[PUBLIC_KEY_BYTES];
    uint8_t signature[SIGNATURE_BYTES];
    if (!parse_hex(public_key, key_bytes, sizeof(key_bytes)) ||
        !parse_hex(text_of(seal, "signature"), signature, sizeof(signature)))
        return false;

    CLEANUP(key_freep)
    EVP_PKEY *key = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key_bytes, sizeof(key_bytes));
    CLEANUP(freep) char *text = write_without(seal, "signature");
    CLEANUP(context_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
    return key && text && context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
           EVP_DigestVerify(context, signature, sizeof(signature), (const uint8_t *)text, strlen(text)) == 1;
}

int audit_check_record(struct audit_check *check, const json_t *record, struct error *err)
{
    uint64_t seq = number_of(record, "seq");
    struct digest hash;
    if (audit_record_hash(record, &hash) < 0 || strcmp(hash.hex, text_of(record, "hash")) != 0)
        return error_refuse(err, ERROR_INVALID, "record %" PRIu64 " was altered: it does not match its hash", seq);
    if (strcmp(text_of(record, "sandbox_id"), check->sandbox_id) != 0)
        return error_refuse(err, ERROR_INVALID, "record %" PRIu64 " belongs to another sandbox", seq);

    if (check->count == 0) {
        check->first_seq = seq;
    } else if (seq != check->last_seq + 1) {
        return error_refuse(err, ERROR_INVALID, "record %" PRIu64 " is missing: %" PRIu64 " comes in its place",
                            check->last_seq + 1, seq);
    } else if (strcmp(text_of(record, "prev_hash"), check->last_hash) != 0) {
        return error_refuse(err, ERROR_INVALID, "record %" PRIu64 " was altered: the next does not follow from it",
                            check->last_seq);
    }
    check->count++;
    check->last_seq = seq;
    text_copy(check->last_hash, sizeof(check->last_hash), hash.hex);
    return 0;
}

/* The last hash commits to all before it, so only the numbers of the start need comparing. Records from before the
 * seal's start are fine: they were pruned while the log was being read. */
int audit_check_seal(const struct audit_check *check, const json_t *seal, const char *public_key, struct error *err)
{
    if (!audit_seal_is_signed(seal, public_key ? public_key : text_of(seal, "public_key")))
        return error_refuse(err, ERROR_INVALID, "the seal is not signed by the host's key");
    if (strcmp(text_of(seal, "sandbox_id"), check->sandbox_id) != 0)
        return error_refuse(err, ERROR_INVALID, "the seal belongs to another sandbox");
    if (!json_is_true(json_object_get(seal, "intact")))
        return error_refuse(err, ERROR_INVALID, "the host found its stored seal altered");

    uint64_t first_seq = number_of(seal, "first_seq");
    uint64_t last_seq = number_of(seal, "last_seq");
    if (check->count == 0 && first_seq > last_seq)
        return 0;
    if (check->count == 0 || check->first_seq > first_seq)
        return error_refuse(err, ERROR_INVALID, "record %" PRIu64 " is missing: the signed log starts with it",
                            first_seq);
    if (check->last_seq < last_seq)
        return error_refuse(err, ERROR_INVALID,
                            "the tail was cut: the log ends at record %" PRIu64 ", its seal at %" PRIu64,
                            check->last_seq, last_seq);
    if (check->last_seq > last_seq)
        return error_refuse(err, ERROR_INVALID, "the records after %" PRIu64 " are not signed", last_seq);
    if (strcmp(check->last_hash, text_of(seal, "last_hash")) != 0)
        return error_refuse(err, ERROR_INVALID, "the chain was recomputed: its last hash is not the signed one");
    return 0;
}

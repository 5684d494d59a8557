#include "lib/seal.h"

#include "lib/cleanup.h"
#include "lib/random.h"

#include <openssl/evp.h>
#include <string.h>

#define FORMAT 1
#define NONCE_BYTES 12
#define TAG_BYTES 16

static void cipher_freep(EVP_CIPHER_CTX **cipher)
{
    EVP_CIPHER_CTX_free(*cipher);
}

/* Sealing writes the tag, and unsealing checks it. */
static bool cipher_run(const struct seal_key *key, bool seals, const char *context, const uint8_t *nonce,
                       struct span in, uint8_t *out, uint8_t tag[TAG_BYTES])
{
    CLEANUP(cipher_freep) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int size;
    return cipher && EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key->bytes, nonce, seals) &&
           EVP_CipherUpdate(cipher, NULL, &size, (const uint8_t *)context, (int)strlen(context)) &&
           EVP_CipherUpdate(cipher, out, &size, in.data, (int)in.size) &&
           (seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, tag)) &&
           EVP_CipherFinal_ex(cipher, out + size, &size) &&
           (!seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_BYTES, tag));
}

int seal(const struct seal_key *key, const char *context, struct span plain, struct buffer *out, struct error *err)
{
    size_t size = 1 + NONCE_BYTES + plain.size + TAG_BYTES;
    uint8_t *room = buffer_reserve(out, size);
    if (!room)
        return error_no_memory(err);
    room[0] = FORMAT;
    random_fill(room + 1, NONCE_BYTES);
    if (!cipher_run(key, true, context, room + 1, plain, room + 1 + NONCE_BYTES, room + size - TAG_BYTES))
        return error_set(err, -EIO, "cannot encrypt");
    buffer_commit(out, size);
    return 0;
}

int unseal(const struct seal_key *key, const char *context, struct span sealed, struct buffer *out, struct error *err)
{
    struct reader in = reader_of(sealed.data, sealed.size);
    uint32_t format;
    struct span nonce, body, tag;
    if (!reader_big_endian(&in, 1, &format) || format != FORMAT || !reader_span(&in, NONCE_BYTES, &nonce) ||
        in.left < TAG_BYTES || !reader_span(&in, in.left - TAG_BYTES, &body) || !reader_span(&in, TAG_BYTES, &tag))
        return error_set(err, -EBADMSG, "the stored value is damaged, or from a newer release");
    uint8_t *room = buffer_reserve(out, body.size + 1);
    if (!room)
        return error_no_memory(err);
    if (!cipher_run(key, false, context, nonce.data, body, room, (uint8_t *)tag.data))
        return error_set(err, -EBADMSG, "the stored value is damaged, or was sealed under another key");
    room[body.size] = '\0';
    buffer_commit(out, body.size);
    return 0;
}

void plain_clear(struct buffer *plain)
{
    if (plain->block)
        explicit_bzero(plain->block, plain->capacity);
    buffer_clear(plain);
}

void seal_key_clear(struct seal_key *key)
{
    explicit_bzero(key, sizeof(*key));
}

bool seal_opens(const struct seal_key *key, const char *context, struct span sealed)
{
    CLEANUP(plain_clear) struct buffer plain = { 0 };
    return unseal(key, context, sealed, &plain, &(struct error){ 0 }) == 0;
}

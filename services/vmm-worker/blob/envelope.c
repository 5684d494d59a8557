#include "services/vmm-worker/blob/envelope.h"

#include "lib/cleanup.h"
#include "lib/random.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <string.h>
#include <zstd.h>

#define FORMAT 1
#define LEVEL 1
#define NONCE_BYTES 12
#define TAG_BYTES 16

struct header {
    uint8_t magic[5];
    uint8_t format;
    uint8_t is_sealed;
    uint8_t variant;
};

const struct sealer sealer_none = { 0 };

static struct header header_of(const struct envelope *envelope)
{
    return (struct header){ { 'b', 'e', 'r', 't', 'h' }, FORMAT, envelope->sealer->is_set, envelope->variant };
}

static int hmac(const uint8_t key[HASH_BYTES], struct span first, struct span second, struct hash *out)
{
    OSSL_PARAM parameters[] = { OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)"SHA256", 0),
                                OSSL_PARAM_construct_end() };
    EVP_MAC *mac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *state = mac ? EVP_MAC_CTX_new(mac) : NULL;
    size_t size = 0;
    bool ok = state && EVP_MAC_init(state, key, HASH_BYTES, parameters) &&
              EVP_MAC_update(state, first.data, first.size) && EVP_MAC_update(state, second.data, second.size) &&
              EVP_MAC_final(state, out->bytes, &size, HASH_BYTES);
    EVP_MAC_CTX_free(state);
    EVP_MAC_free(mac);
    return ok ? 0 : -ENOMEM;
}

static int derive(const struct data_key *key, const char *purpose, struct hash *out)
{
    _Static_assert(DATA_KEY_BYTES == HASH_BYTES, "a data key is an HMAC key");
    return hmac(key->bytes, (struct span){ (const uint8_t *)purpose, strlen(purpose) }, (struct span){ 0 }, out);
}

int sealer_init(struct sealer *sealer, const struct data_key *key)
{
    *sealer = (struct sealer){ key && key->is_set };
    if (sealer->is_set && (derive(key, "berth blob 1 names", &sealer->naming_key) < 0 ||
                           derive(key, "berth blob 1 cipher", &sealer->cipher_key) < 0 ||
                           derive(key, "berth blob 1 fingerprint", &sealer->fingerprint) < 0))
        return -ENOMEM;
    return 0;
}

void sealer_clear(struct sealer *sealer)
{
    explicit_bzero(sealer, sizeof *sealer);
}

int sealer_hash(const struct sealer *sealer, struct span first, struct span second, struct hash *out)
{
    if (sealer->is_set)
        return hmac(sealer->naming_key.bytes, first, second, out);
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    bool ok = state && EVP_DigestInit_ex(state, EVP_sha256(), NULL) &&
              EVP_DigestUpdate(state, first.data, first.size) && EVP_DigestUpdate(state, second.data, second.size) &&
              EVP_DigestFinal_ex(state, out->bytes, NULL);
    EVP_MD_CTX_free(state);
    return ok ? 0 : -ENOMEM;
}

/* Each label and header has a key of its own. That binds them to the content, and no key sees enough random nonces
 * for two to meet. `out` may be the input. */
static int run_cipher(const struct envelope *envelope, bool encrypts, const uint8_t *nonce, struct span in,
                      uint8_t *out, uint8_t tag[TAG_BYTES])
{
    struct header header = header_of(envelope);
    struct hash key;
    int r = hmac(envelope->sealer->cipher_key.bytes, (struct span){ (uint8_t *)&header, sizeof header },
                 (struct span){ envelope->label.bytes, HASH_BYTES }, &key);
    EVP_CIPHER_CTX *state = EVP_CIPHER_CTX_new();
    int size = 0;
    if (r < 0 || !state || !EVP_CipherInit_ex(state, EVP_aes_256_gcm(), NULL, key.bytes, nonce, encrypts) ||
        !EVP_CipherUpdate(state, out, &size, in.data, (int)in.size) ||
        (!encrypts && !EVP_CIPHER_CTX_ctrl(state, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, tag)))
        r = -ENOMEM;
    else if (!EVP_CipherFinal_ex(state, out + size, &size) ||
             (encrypts && !EVP_CIPHER_CTX_ctrl(state, EVP_CTRL_GCM_GET_TAG, TAG_BYTES, tag)))
        r = -EBADMSG;
    EVP_CIPHER_CTX_free(state);
    explicit_bzero(&key, sizeof key);
    return r;
}

size_t envelope_bound(size_t size)
{
    return sizeof(struct header) + NONCE_BYTES + TAG_BYTES + ZSTD_compressBound(size);
}

int envelope_close(const struct envelope *envelope, struct span content, struct buffer *out)
{
    buffer_consume(out, out->size);
    uint8_t *room = buffer_reserve(out, envelope_bound(content.size));
    if (!room)
        return -ENOMEM;
    struct header header = header_of(envelope);
    uint8_t *nonce = mempcpy(room, &header, sizeof header);
    uint8_t *frame = header.is_sealed ? nonce + NONCE_BYTES + TAG_BYTES : nonce;
    size_t size = ZSTD_compress(frame, ZSTD_compressBound(content.size), content.data, content.size, LEVEL);
    if (ZSTD_isError(size))
        return -ENOMEM;
    buffer_commit(out, (size_t)(frame - room) + size);
    if (!header.is_sealed)
        return 0;
    random_fill(nonce, NONCE_BYTES);
    return run_cipher(envelope, true, nonce, (struct span){ frame, size }, frame, nonce + NONCE_BYTES);
}

static int inflate(struct span frame, size_t max_bytes, struct buffer *out)
{
    unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.size);
    if (size > max_bytes)
        return -EBADMSG;
    buffer_consume(out, out->size);
    uint8_t *room = buffer_reserve(out, size + 1);
    if (!room)
        return -ENOMEM;
    if (ZSTD_decompress(room, size, frame.data, frame.size) != size)
        return -EBADMSG;
    buffer_commit(out, size);
    return 0;
}

int envelope_open(struct envelope *envelope, struct span stored, size_t max_bytes, struct buffer *out)
{
    struct reader reader = reader_of(stored.data, stored.size);
    struct span found, nonce, tag;
    if (stored.size > envelope_bound(max_bytes) || !reader_span(&reader, sizeof(struct header), &found))
        return -EBADMSG;
    envelope->variant = found.data[offsetof(struct header, variant)];
    struct header header = header_of(envelope);
    if (memcmp(found.data, &header, sizeof header) != 0)
        return -EBADMSG;
    if (!header.is_sealed)
        return inflate((struct span){ reader.next, reader.left }, max_bytes, out);

    if (!reader_span(&reader, NONCE_BYTES, &nonce) || !reader_span(&reader, TAG_BYTES, &tag))
        return -EBADMSG;
    CLEANUP(freep) uint8_t *frame = malloc(reader.left + 1);
    if (!frame)
        return -ENOMEM;
    int r =
        run_cipher(envelope, false, nonce.data, (struct span){ reader.next, reader.left }, frame, (uint8_t *)tag.data);
    return r < 0 ? r : inflate((struct span){ frame, reader.left }, max_bytes, out);
}

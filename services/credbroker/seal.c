#include "services/credbroker/seal.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/random.h"
#include "lib/text.h"

#include <limits.h>
#include <openssl/evp.h>
#include <string.h>

#define FORMAT 1
#define NONCE_BYTES 12
#define TAG_BYTES 16
#define KEY_FILE_MAX_BYTES 1024

int master_key_read(const char *path, struct master_key *out, struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = fs_read(path, KEY_FILE_MAX_BYTES, &text, &size);
    if (r < 0)
        return error_errno(err, r, "cannot read the master key in %s", path);
    text[strcspn(text, " \r\n")] = '\0';
    size_t key_size = 0;
    bool is_key =
        OPENSSL_hexstr2buf_ex(out->bytes, sizeof(out->bytes), &key_size, text, '\0') && key_size == sizeof(out->bytes);
    explicit_bzero(text, size);
    return is_key ? 0 : error_set(err, -EINVAL, "%s must hold 64 hex digits, as `openssl rand -hex 32` prints", path);
}

int master_key_ensure(const char *directory, struct master_key *out, struct error *err)
{
    char path[PATH_MAX];
    int r = text_format(path, sizeof(path), "%s/master.key", directory);
    if (r == 0 && access(path, F_OK) < 0 && errno == ENOENT) {
        char hex[2 * sizeof(out->bytes) + 1];
        random_fill(out->bytes, sizeof(out->bytes));
        text_hex(out->bytes, sizeof(out->bytes), hex);
        r = fs_replace(path, hex, strlen(hex), 0600);
        explicit_bzero(hex, sizeof(hex));
    }
    return r < 0 ? error_errno(err, r, "cannot make %s", path) : master_key_read(path, out, err);
}

static void cipher_freep(EVP_CIPHER_CTX **cipher)
{
    EVP_CIPHER_CTX_free(*cipher);
}

/* Sealing writes the tag, and unsealing checks it. */
static bool cipher_run(const struct master_key *key, bool seals, const char *context, const uint8_t *nonce,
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

int seal(const struct master_key *key, const char *context, struct span plain, struct buffer *out, struct error *err)
{
    size_t size = 1 + NONCE_BYTES + plain.size + TAG_BYTES;
    uint8_t *room = buffer_reserve(out, size);
    if (!room)
        return error_no_memory(err);
    room[0] = FORMAT;
    random_fill(room + 1, NONCE_BYTES);
    if (!cipher_run(key, true, context, room + 1, plain, room + 1 + NONCE_BYTES, room + size - TAG_BYTES))
        return error_set(err, -EIO, "cannot encrypt the secret");
    buffer_commit(out, size);
    return 0;
}

int unseal(const struct master_key *key, const char *context, struct span sealed, struct buffer *out, struct error *err)
{
    struct reader in = reader_of(sealed.data, sealed.size);
    uint32_t format;
    struct span nonce, body, tag;
    if (!reader_big_endian(&in, 1, &format) || format != FORMAT || !reader_span(&in, NONCE_BYTES, &nonce) ||
        in.left < TAG_BYTES || !reader_span(&in, in.left - TAG_BYTES, &body) || !reader_span(&in, TAG_BYTES, &tag))
        return error_set(err, -EBADMSG, "the stored secret is damaged, or from a newer release");
    uint8_t *room = buffer_reserve(out, body.size);
    if (!room)
        return error_no_memory(err);
    if (!cipher_run(key, false, context, nonce.data, body, room, (uint8_t *)tag.data))
        return error_set(err, -EBADMSG, "the stored secret is damaged, or was sealed under another master key");
    buffer_commit(out, body.size);
    return 0;
}

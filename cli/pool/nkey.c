#include "cli/pool/nkey.h"

#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/id.h"
#include "lib/random.h"
#include "lib/x509.h"

#include <string.h>

#define SEED_MARK (18 << 3)
#define PUBLIC_BYTES 32
#define SIGNATURE_BYTES 64

struct nkey nkey_new(enum nkey_kind kind)
{
    struct nkey key = { kind };
    random_fill(key.seed, sizeof(key.seed));
    return key;
}

/* Base32 of the bytes and their CRC-16/XMODEM, for which `bytes` has room. cnats can only decode these. */
static struct nkey_text encode(uint8_t *bytes, size_t size)
{
    uint16_t sum = 0;
    for (size_t i = 0; i < size; i++) {
        sum ^= (uint16_t)(bytes[i] << 8);
        for (int bit = 0; bit < 8; bit++)
            sum = (uint16_t)(sum & 0x8000 ? sum << 1 ^ 0x1021 : sum << 1);
    }
    bytes[size++] = (uint8_t)sum;
    bytes[size++] = (uint8_t)(sum >> 8);

    struct nkey_text out = { "" };
    for (size_t bit = 0; bit < 8 * size; bit += 5) {
        unsigned pair = (unsigned)bytes[bit / 8] << 8 | (bit / 8 + 1 < size ? bytes[bit / 8 + 1] : 0);
        out.text[bit / 5] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[pair >> (11 - bit % 8) & 31];
    }
    return out;
}

static EVP_PKEY *pair_of(const struct nkey *key)
{
    return EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, key->seed, sizeof(key->seed));
}

struct nkey_text nkey_public(const struct nkey *key)
{
    uint8_t bytes[1 + PUBLIC_BYTES + 2] = { (uint8_t)key->kind };
    CLEANUP(pkey_freep) EVP_PKEY *pair = pair_of(key);
    if (!pair || !EVP_PKEY_get_raw_public_key(pair, bytes + 1, &(size_t){ PUBLIC_BYTES }))
        return (struct nkey_text){ "" };
    return encode(bytes, 1 + PUBLIC_BYTES);
}

struct nkey_text nkey_seed(const struct nkey *key)
{
    uint8_t bytes[2 + NKEY_SEED_BYTES + 2] = { (uint8_t)(SEED_MARK | key->kind >> 5), (uint8_t)(key->kind << 3) };
    memcpy(bytes + 2, key->seed, NKEY_SEED_BYTES);
    return encode(bytes, 2 + NKEY_SEED_BYTES);
}

/* In base64url, after a dot unless it is the first. */
static int part_append(struct buffer *token, const void *bytes, size_t size)
{
    CLEANUP(buffer_clear) struct buffer part = { 0 };
    if (base64_encode(bytes, size, &part) < 0)
        return -ENOMEM;
    char *text = (char *)part.data;
    for (char *c = text; (c = strpbrk(c, "+/"));)
        *c = *c == '+' ? '-' : '_';
    return buffer_printf(token, "%s%.*s", token->size ? "." : "", (int)strcspn(text, "="), text);
}

static bool sign(const struct nkey *key, const struct buffer *text, uint8_t out[SIGNATURE_BYTES])
{
    CLEANUP(pkey_freep) EVP_PKEY *pair = pair_of(key);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool is_signed = pair && context && EVP_DigestSignInit(context, NULL, NULL, NULL, pair) &&
                     EVP_DigestSign(context, out, &(size_t){ SIGNATURE_BYTES }, text->data, text->size);
    EVP_MD_CTX_free(context);
    return is_signed;
}

json_t *nkey_vouch(const struct nkey *issuer, const struct nkey *subject, const char *name, json_t *claims)
{
    static const char header[] = "{\"typ\":\"JWT\",\"alg\":\"ed25519-nkey\"}";
    const char *type = subject->kind == NKEY_USER ? "user" : subject->kind == NKEY_ACCOUNT ? "account" : "operator";
    char id[ID_SIZE];
    id_generate("", id);
    json_auto_t *body =
        json_pack("{ss sI ss ss ss so}", "jti", id, "iat", (json_int_t)(clock_unix_ms() / 1000), "iss",
                  nkey_public(issuer).text, "sub", nkey_public(subject).text, "name", name, "nats", claims);
    if (json_object_update_new(json_object_get(body, "nats"), json_pack("{ss si}", "type", type, "version", 2)) < 0)
        return NULL;

    CLEANUP(freep) char *text = json_dumps(body, JSON_COMPACT);
    CLEANUP(buffer_clear) struct buffer token = { 0 };
    uint8_t signature[SIGNATURE_BYTES];
    if (!text || part_append(&token, header, strlen(header)) < 0 || part_append(&token, text, strlen(text)) < 0 ||
        !sign(issuer, &token, signature) || part_append(&token, signature, sizeof(signature)) < 0)
        return NULL;
    return json_stringn((const char *)token.data, token.size);
}

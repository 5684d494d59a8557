#include "lib/digest.h"

#include "lib/text.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

struct digest digest_of(const void *bytes, size_t size)
{
    struct digest digest;
    /* It fails only without memory, and a wrong digest could match another's key. */
    if (!SHA256(bytes, size, digest.bytes))
        abort();
    text_hex(digest.bytes, sizeof(digest.bytes), digest.hex);
    return digest;
}

struct digest digest_keyed(const void *key, size_t key_size, const char *text)
{
    struct digest digest;
    /* OpenSSL takes a null key for the one that it was given before, and fails. */
    if (!HMAC(EVP_sha256(), key ? key : "", (int)key_size, (const uint8_t *)text, strlen(text), digest.bytes, NULL))
        abort();
    text_hex(digest.bytes, sizeof(digest.bytes), digest.hex);
    return digest;
}

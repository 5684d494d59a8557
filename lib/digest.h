/* SHA-256 and its HMAC, from OpenSSL. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define DIGEST_BYTES 32

struct digest {
    uint8_t bytes[DIGEST_BYTES];
    char hex[2 * DIGEST_BYTES + 1];
};

struct digest digest_of(const void *bytes, size_t size);
struct digest digest_keyed(const void *key, size_t key_size, const char *text);

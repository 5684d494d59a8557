#include "lib/digest.h"

#include "lib/text.h"

#include <openssl/sha.h>
#include <stdlib.h>

struct digest digest_of(const void *bytes, size_t size)
{
    struct digest digest;
    /* It fails only without memory, and a wrong digest could match another's key. */
    if (!SHA256(bytes, size, digest.bytes))
        abort();
    text_hex(digest.bytes, sizeof(digest.bytes), digest.hex);
    return digest;
}

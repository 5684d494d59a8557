#include "lib/base64.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <openssl/evp.h>

int base64_encode(const void *bytes, size_t size, struct buffer *out)
{
    uint8_t *room = size <= INT_MAX / 2 ? buffer_reserve(out, (size + 2) / 3 * 4 + 1) : NULL;
    if (!room)
        return -ENOMEM;
    buffer_commit(out, (size_t)EVP_EncodeBlock(room, bytes, (int)size));
    return 0;
}

int base64_decode(const char *text, size_t size, struct buffer *out)
{
    if (size % 4 != 0 || size > INT_MAX)
        return -EINVAL;
    size_t padding = 0;
    while (padding < 2 && padding < size && text[size - 1 - padding] == '=')
        padding++;
    /* OpenSSL would pass over white space, and take padding anywhere. */
    for (size_t i = 0; i < size - padding; i++)
        if (!(isascii(text[i]) && isalnum(text[i])) && text[i] != '+' && text[i] != '/')
            return -EINVAL;

    uint8_t *room = buffer_reserve(out, size / 4 * 3 + 1);
    if (!room)
        return -ENOMEM;
    if (size > 0 && EVP_DecodeBlock(room, (const uint8_t *)text, (int)size) < 0)
        return -EINVAL;
    size_t decoded = size / 4 * 3 - padding;
    room[decoded] = '\0';
    buffer_commit(out, decoded);
    return 0;
}

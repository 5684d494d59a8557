#include "lib/api_key.h"

#include "lib/random.h"
#include "lib/text.h"

#include <string.h>

struct api_key api_key_new(void)
{
    uint8_t bytes[API_KEY_DIGITS / 2];
    random_fill(bytes, sizeof(bytes));
    struct api_key key = { API_KEY_PREFIX };
    text_hex(bytes, sizeof(bytes), key.text + strlen(API_KEY_PREFIX));
    explicit_bzero(bytes, sizeof(bytes));
    return key;
}

void api_key_clear(struct api_key *key)
{
    explicit_bzero(key, sizeof(*key));
}

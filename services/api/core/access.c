#include "services/api/core/access.h"

#include "lib/id.h"
#include "lib/text.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <string.h>

struct access_token access_token_of(const Bus__Sandbox *sandbox, enum access_purpose purpose)
{
    char subject[2 * ID_SIZE];
    (void)text_format(subject, sizeof(subject), "%s %s", purpose == ACCESS_DAEMON ? "daemon" : "traffic", sandbox->id);

    struct access_token token = { 0 };
    uint8_t code[DIGEST_BYTES];
    if (sandbox->access_key.len > 0 && HMAC(EVP_sha256(), sandbox->access_key.data, (int)sandbox->access_key.len,
                                            (const uint8_t *)subject, strlen(subject), code, NULL))
        text_hex(code, sizeof(code), token.text);
    return token;
}

bool access_text_matches(const char *given, const char *expected)
{
    size_t size = strlen(expected);
    return given && size > 0 && strlen(given) == size && CRYPTO_memcmp(given, expected, size) == 0;
}

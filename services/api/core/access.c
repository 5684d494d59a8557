#include "services/api/core/access.h"

#include "lib/id.h"
#include "lib/text.h"

#include <openssl/crypto.h>
#include <string.h>

struct access_token access_token_of(const Bus__Sandbox *sandbox, enum access_purpose purpose)
{
    char subject[2 * ID_SIZE];
    (void)text_format(subject, sizeof(subject), "%s %s", purpose == ACCESS_DAEMON ? "daemon" : "traffic", sandbox->id);

    struct access_token token = { 0 };
    const ProtobufCBinaryData *key = &sandbox->access_key;
    if (key->len > 0)
        (void)text_copy(token.text, sizeof(token.text), digest_keyed(key->data, key->len, subject).hex);
    return token;
}

bool access_text_matches(const char *given, const char *expected)
{
    size_t size = strlen(expected);
    return given && size > 0 && strlen(given) == size && CRYPTO_memcmp(given, expected, size) == 0;
}

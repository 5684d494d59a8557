/* The answer of a tenant's OAuth2 server. */
#include "services/credbroker/oauth.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char token[TOKEN_SIZE];
    uint64_t life_ms;
    struct error err = { 0 };
    if (token_reply_parse((struct span){ data, size }, token, &life_ms, &err) == 0)
        assert(*token && life_ms <= 3600000);
    return 0;
}

/* What is taken from a Sec-WebSocket-Protocol header is one of its items. */
#include "lib/cleanup.h"
#include "services/api/http/credential.h"
#include "services/api/http/list.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *header = strndup((const char *)data, size);
    struct protocol_offer offer = protocol_offer_parse(header);
    assert(!offer.answer[0] || header_list_has(header, offer.answer));
    assert(!offer.credential[0] || (offer.answer[0] && header_list_has(header, offer.credential)));

    struct span credential = { (const uint8_t *)offer.credential, strlen(offer.credential) };
    assert(!credential_is_within(credential) || credential_is_within((struct span){ data, size }));
    return 0;
}

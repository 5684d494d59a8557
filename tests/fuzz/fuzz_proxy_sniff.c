/* The first bytes of a guest's connection, a TLS hello among them. Once it is told, more bytes change nothing. */
#include "services/gateway/proxy/sniff.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sniffed early = sniff((struct span){ data, size / 2 });
    struct sniffed late = sniff((struct span){ data, size });
    if (early.protocol != PROTOCOL_UNCLEAR && early.protocol != PROTOCOL_TLS_PARTIAL && size < SNIFF_MAX_BYTES)
        assert(early.protocol == late.protocol && strcmp(early.name, late.name) == 0);

    char again[HOST_NAME_SIZE];
    if (*late.name)
        assert(host_name_normalize(late.name, strlen(late.name), again) == 0 && strcmp(again, late.name) == 0);
    return 0;
}

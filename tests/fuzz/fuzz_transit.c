/* What a tenant says of its Vault, and what that answers. */
#include "lib/cleanup.h"
#include "services/credbroker/transit.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    struct seal_key data_key;
    CLEANUP(buffer_clear) struct buffer wrapped = { 0 };
    (void)transit_parse_unwrapped((struct span){ data, size }, &data_key, &err);
    /* It goes back to Vault between quotes. */
    if (transit_parse_wrapped((struct span){ data, size }, &wrapped, &err) == 0)
        assert(!memchr(wrapped.data, '"', wrapped.size) && !memchr(wrapped.data, '\\', wrapped.size));

    CLEANUP(freep) char *text = strndup((const char *)data, size);
    char *rest = text;
    Bus__TransitKey key = BUS__TRANSIT_KEY__INIT;
    const char **fields[] = { &key.address, &key.mount, &key.name, &key.vault_namespace };
    for (size_t i = 0; rest && i < ARRAY_SIZE(fields); i++)
        *fields[i] = strsep(&rest, "|");
    if (rest && transit_check(&key, rest, &err) == 0) {
        assert(!strpbrk(rest, "\r\n"));
        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
            assert(!strpbrk(*fields[i], "\r\n?#@%") && (i == 0 || !strstr(*fields[i], "/..")));
    }
    return 0;
}

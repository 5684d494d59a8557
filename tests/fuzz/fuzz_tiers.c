/* The operator's schedule of rolling snapshots. */
#include "lib/cleanup.h"
#include "services/vmm-worker/snapshot/tiers.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *text = strndup(size > 0 ? (const char *)data : "", size);
    struct tiers tiers;
    struct error err = { 0 };
    if (!text || tiers_parse(text, &tiers, &err) < 0 || tiers.count == 0)
        return 0;
    uint64_t next_ms = tiers_next_ms(&tiers, size);
    assert(next_ms > size && !tiers_due(&tiers, size, next_ms - 1) && tiers_due(&tiers, size, next_ms));
    return 0;
}

#include "lib/cleanup.h"
#include "lib/firecracker.h"
#include "lib/text.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *printed = strndup((const char *)data, size);
    char version[FIRECRACKER_VERSION_SIZE];
    struct error err = { 0 };
    if (firecracker_version_parse(printed, version, &err) == 0)
        assert(text_after(version, "1."));
    return 0;
}

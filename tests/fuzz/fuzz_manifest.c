/* Whatever is accepted has terminated text and a size, and is at home on the host that it describes. */
#include "services/vmm-worker/template/manifest.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct manifest manifest;
    struct error err = { 0 };
    if (manifest_parse((const char *)data, size, &manifest, &err) < 0) {
        assert(err.kind == ERROR_PRECONDITION);
        return 0;
    }
    assert(manifest.size.vcpus > 0 && manifest.size.memory_mib > 0 && manifest.size.disk_mib > 0);
    assert(strlen(manifest.cpu_model) < sizeof manifest.cpu_model);
    assert(manifest_check_host(&manifest, &manifest, &err) == 0);
    return 0;
}

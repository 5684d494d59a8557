/* Each message is an object and one whole line, and what is left waiting is bounded. */
#include "services/vmm-worker/driver/qmp.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader in = reader_of(data, size);
    for (;;) {
        json_auto_t *message = NULL;
        int r = qmp_parse(&in, &message);
        assert(r != -EAGAIN || in.left <= QMP_MESSAGE_MAX_BYTES);
        if (r < 0)
            return 0;
        assert(json_is_object(message) && in.next[-1] == '\n');
    }
}

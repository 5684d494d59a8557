#include "lib/cleanup.h"
#include "services/vmm-worker/driver/firecracker_reply.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

/* The readers rely on this: neither parser asks for more once its buffer is full. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(firecracker_reply_clear) struct firecracker_reply reply = { 0 };
    int r = firecracker_reply_parse((const char *)data, size, &reply);
    assert(r != -EAGAIN || size < FIRECRACKER_REPLY_MAX_BYTES);
    assert(r == 0 || !reply.body);

    r = firecracker_greeting_parse((const char *)data, size);
    assert(r != -EAGAIN || size < FIRECRACKER_GREETING_MAX_BYTES);
    assert(r != 0 || data[size - 1] == '\n');
    return 0;
}

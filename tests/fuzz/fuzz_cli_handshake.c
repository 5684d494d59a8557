/* No reply opens a WebSocket without the proof, which is random each time. */
#include "cli/client/handshake.h"
#include "lib/cleanup.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    CLEANUP(handshake_clear) struct handshake handshake = { 0 };
    CLEANUP(buffer_clear) struct buffer request = { 0 };
    CLEANUP(buffer_clear) struct buffer reply = { 0 };
    if (size == 0 || handshake_begin(&handshake, "http://a.test", "key", "/", &request, &err) < 0 ||
        buffer_append(&reply, data, size) < 0)
        return 0;
    int r = handshake_take(&handshake, &reply, &err);
    assert(r < 0 || (!handshake.is_complete && reply.size == 0));
    return 0;
}

/* A frame that is accepted has the fields of its type, within their bounds. */
#include "lib/cleanup.h"
#include "services/api/native/sessions/frame.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    CLEANUP(client_frame_clear) struct client_frame frame = { 0 };
    if (client_frame_parse((struct span){ data, size }, &frame, &err) < 0) {
        assert(err.message[0]);
        return 0;
    }
    assert(frame.type <= CLIENT_CLOSE && frame.seq <= INT64_MAX && frame.data.size <= size);
    assert(frame.type != CLIENT_SIGNAL || (frame.signal >= 1 && frame.signal <= 64));
    assert(frame.type != CLIENT_RESIZE || (frame.cols - 1 < UINT16_MAX && frame.rows - 1 < UINT16_MAX));
    return 0;
}

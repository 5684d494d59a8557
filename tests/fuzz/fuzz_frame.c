/* However the bytes are split on arrival, the same frames come out and no more than one frame is kept waiting. */
#include "lib/frame.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

/* "linklink", so that the fuzzer finds it in the seeds. */
#define LINK UINT64_C(0x6b6e696c6b6e696c)

static uint64_t frames_digest(const uint8_t *data, size_t size, size_t step)
{
    uint64_t digest = 0;
    size_t consumed = 0;
    for (size_t arrived = 0; arrived < size;) {
        arrived = size - arrived > step ? arrived + step : size;
        struct reader in = reader_of(data + consumed, arrived - consumed);
        for (struct frame frame; frame_read(&in, LINK, &frame) == 0;) {
            assert(frame.type == FRAME_SYNC || frame.link == LINK);
            assert(frame.data.data + frame.data.size + FRAME_TRAILER_BYTES == in.next);
            digest = digest * 31 + (uint64_t)(frame.data.data - data);
        }
        assert(in.left < FRAME_MAX_BYTES);
        consumed = arrived - in.left;
    }
    return digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    assert(frames_digest(data, size, size) == frames_digest(data, size, 7));
    return 0;
}

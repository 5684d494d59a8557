/* However a client's bytes are split on arrival, nothing is delivered after a Close and the echo stays bounded. */
#include "lib/cleanup.h"
#include "services/api/http/websocket.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <sys/param.h>

#define CLOSE_FRAME_MAX_BYTES 127

static int echo(void *context, struct websocket_part part)
{
    struct websocket **socket = context;
    assert(websocket_is_open(*socket) && part.is_end == (part.bytes.size == 0));
    return part.is_end ? 0 : websocket_send_binary(*socket, part.bytes);
}

static void serve(const uint8_t *data, size_t size, size_t step)
{
    CLEANUP(buffer_clear) struct buffer out = { 0 };
    CLEANUP(websocket_freep) struct websocket *socket = NULL;
    socket = websocket_new(&out, echo, &socket);

    struct reader rest = reader_of(data, size);
    for (struct span part; rest.left > 0 && reader_span(&rest, MIN(step, rest.left), &part);)
        assert(websocket_feed(socket, part) == 0);
    assert(out.size <= 3 * size + CLOSE_FRAME_MAX_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    serve(data, size, size);
    serve(data, size, 1);
    return 0;
}

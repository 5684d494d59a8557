/* An event stream gives the same events whole as in pieces, and any JSON reads as a refusal. */
#include "cli/client/refusal.h"
#include "cli/client/sse.h"
#include "lib/cleanup.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static int events_collect(struct reader all, size_t step, struct buffer *out)
{
    CLEANUP(sse_parser_clear) struct sse_parser parser = { 0 };
    int r = -EAGAIN;
    struct span piece;
    while (r == -EAGAIN && all.left > 0 && reader_span(&all, all.left < step ? all.left : step, &piece)) {
        struct reader in = reader_of(piece.data, piece.size);
        struct sse_event event;
        while ((r = sse_parser_next(&parser, &in, &event)) == 0)
            if (buffer_append(out, &event.id, sizeof event.id) < 0 ||
                buffer_append(out, event.data.data, event.data.size) < 0)
                abort();
    }
    return r;
}

static void refusals_check(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    json_auto_t *json = json_loadb((const char *)data, size, 0, NULL);
    assert(refusal_of_reply("http://localhost", 400, json, &err) < 0);
    assert(refusal_of_event(json, &err) < 0 && refusal_of_operation(json, &err) < 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    refusals_check(data, size);
    CLEANUP(buffer_clear) struct buffer whole = { 0 };
    CLEANUP(buffer_clear) struct buffer split = { 0 };
    int whole_result = events_collect(reader_of(data, size), size, &whole);
    int split_result = events_collect(reader_of(data, size), 1 + size % 5, &split);
    assert(whole_result == split_result && whole.size == split.size);
    assert(whole.size == 0 || memcmp(whole.data, split.data, whole.size) == 0);
    return 0;
}

/* A guest's HTTP reply: what is kept is bounded, and no header that passes can break the head that it joins. */
#include "lib/cleanup.h"
#include "services/api/proxy/crossing.h"
#include "services/api/proxy/upstream.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

static int check_header(void *context, const char *name, const char *value)
{
    (void)context;
    if (crossing_passes_reply_header(name, value))
        assert(*name && !strpbrk(name, ": \t\r\n") && !strpbrk(value, "\r\n") && strcasecmp(name, "Set-Cookie") != 0);
    return 0;
}

static void parse(const uint8_t *data, size_t size, size_t step, bool answers_head)
{
    struct error err = { 0 };
    CLEANUP(upstream_clear) struct upstream reply;
    upstream_init(&reply, answers_head);

    struct reader rest = reader_of(data, size);
    for (struct span part; rest.left > 0 && reader_span(&rest, MIN(step, rest.left), &part);)
        if (upstream_feed(&reply, part, &err) < 0)
            return;
    assert(upstream_feed(&reply, (struct span){ 0 }, &err) < 0 || (reply.has_head && reply.is_whole));
    if (!reply.has_head)
        return;

    assert(reply.status == 101 || (reply.status >= 200 && reply.status <= 599));
    assert(reply.status == 101 || reply.body.size <= (answers_head ? 0 : reply.size_bytes));
    assert(reply.headers.size <= UPSTREAM_HEAD_MAX_BYTES);
    upstream_each_header(&reply, check_header, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    parse(data, size, size, false);
    parse(data, size, 3, false);
    parse(data, size, size, true);
    return 0;
}

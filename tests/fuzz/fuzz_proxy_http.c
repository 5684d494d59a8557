/* A guest's request or a server's response, with secrets put in. What we write of it must read back as exactly one
 * message with the same body, or a second could be smuggled in it. */
#include "lib/cleanup.h"
#include "lib/url_path.h"
#include "services/gateway/proxy/inject.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static bool message_take(struct message *message, enum expectation expected, struct buffer *in, struct buffer *body)
{
    struct error err = { 0 };
    if (message_read_head(message, expected, in, &err) <= 0)
        return false;
    while (!message->is_whole)
        if (message_read_body(message, in, 7, true, body, &err) < 0)
            return false;
    return true;
}

static void secrets_inject(struct message *request, struct buffer *body)
{
    CLEANUP(secrets_clear) struct secrets sent = { 0 };
    Bus__Grant grants[] = { BUS__GRANT__INIT, BUS__GRANT__INIT };
    grants[0].placeholder = grants[1].placeholder = "HOLDER";
    grants[1].form_field = "password";
    for (size_t i = 0; i < ARRAY_SIZE(grants); i++)
        if (inject_applies(&grants[i], request, body))
            assert(inject_apply(&grants[i], "s3/\"cret", request, body, &sent) == 0);

    if (url_path_is_plainly_under(request->start, "/a"))
        assert(url_path_stays_under(request->start, "/a"));
    if (url_path_stays_under(request->start, "/a"))
        assert(url_path_may_be_under(request->start, "/a") && !strstr(request->start, "/../"));
}

static void round_trip(const uint8_t *data, size_t size, enum expectation expected)
{
    CLEANUP(buffer_clear) struct buffer in = { 0 };
    CLEANUP(buffer_clear) struct buffer body = { 0 };
    CLEANUP(message_clear) struct message first = { 0 };
    if (size > HEAD_MAX_BYTES / 4 || buffer_append(&in, data, size) < 0 || !message_take(&first, expected, &in, &body))
        return;
    if (expected == EXPECT_REQUEST)
        secrets_inject(&first, &body);

    CLEANUP(buffer_clear) struct buffer out = { 0 };
    CLEANUP(buffer_clear) struct buffer body_again = { 0 };
    CLEANUP(message_clear) struct message second = { 0 };
    assert(message_write_head(&first, &out) == 0);
    assert(message_write_body(&first, (struct span){ body.data, body.size }, true, &out) == 0);
    assert(message_take(&second, expected, &out, &body_again));
    assert(out.size == 0 && second.field_count == first.field_count && body_again.size == body.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    round_trip(data, size, EXPECT_REQUEST);
    round_trip(data, size, EXPECT_RESPONSE);
    return 0;
}

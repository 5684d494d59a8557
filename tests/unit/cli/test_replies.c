/* What the CLI makes of the server's bytes. */
#include "cli/client/handshake.h"
#include "cli/client/sse.h"
#include "cli/process/remote.h"
#include "lib/cleanup.h"
#include "tests/unit/unit.h"

#include <inttypes.h>
#include <string.h>

static int events_describe(const char *text, size_t step, struct buffer *out)
{
    CLEANUP(sse_parser_clear) struct sse_parser parser = { 0 };
    int r = -EAGAIN;
    for (size_t at = 0, size = strlen(text); r == -EAGAIN && at < size; at += step) {
        struct reader in = reader_of(text + at, size - at < step ? size - at : step);
        struct sse_event event;
        while ((r = sse_parser_next(&parser, &in, &event)) == 0)
            assert_int_equal(buffer_printf(out, "%" PRIu64 "<%.*s>", event.id, (int)event.data.size, event.data.data),
                             0);
    }
    assert_int_equal(buffer_append(out, "", 1), 0);
    return r;
}

static void events_are_the_same_however_they_are_split(void **state)
{
    (void)state;
    const char *text =
        ":\n\nid: 7\nevent: stdout\ndata: a: b\n\ndata:one\r\ndata:  two\r\n\r\n\ndata\n\nid: 9\ndata: cut";
    for (size_t step = 1; step <= strlen(text); step++) {
        CLEANUP(buffer_clear) struct buffer seen = { 0 };
        assert_int_equal(events_describe(text, step, &seen), -EAGAIN);
        assert_string_equal((const char *)seen.data, "7<a: b>0<one\n two>0<>");
    }
}

static void bad_ids_and_endless_events_are_refused(void **state)
{
    (void)state;
    CLEANUP(buffer_clear) struct buffer seen = { 0 };
    assert_int_equal(events_describe("id: 1x\n", 99, &seen), -EINVAL);
    assert_int_equal(events_describe("id: 9223372036854775808\n", 99, &seen), -EINVAL);

    CLEANUP(freep) char *text = calloc(1, 2 * SSE_MAX_BYTES + 1);
    memset(text, 'x', 2 * SSE_MAX_BYTES);
    assert_int_equal(events_describe(text, 65536, &seen), -EMSGSIZE);
    for (size_t at = 0; at < 2 * SSE_MAX_BYTES; at += 1024)
        memcpy(text + at, (const char[]){ '\n', 'd', 'a', 't', 'a', ':' }, 6);
    assert_int_equal(events_describe(text, 65536, &seen), -EMSGSIZE);
}

/* Feeds the reply a byte at a time, with the right proof between its two parts unless the second is NULL. */
static int handshake_try(const char *before, const char *after, size_t *left, struct error *err)
{
    CLEANUP(handshake_clear) struct handshake handshake = { 0 };
    CLEANUP(buffer_clear) struct buffer request = { 0 };
    CLEANUP(buffer_clear) struct buffer reply = { 0 };
    CLEANUP(buffer_clear) struct buffer in = { 0 };
    assert_int_equal(handshake_begin(&handshake, "http://a.test:1/api", "key", "/v1/x", &request, err), 0);
    const char *head = "GET /api/v1/x HTTP/1.1\r\nHost: a.test:1\r\n";
    assert_memory_equal(request.data, head, strlen(head));
    assert_int_equal(
        buffer_printf(&reply, "%s%s%s", before, after ? (char *)handshake.proof.data : "", after ? after : ""), 0);

    int r = 0;
    for (*left = reply.size; r == 0 && !handshake.is_complete && *left > 0; (*left)--) {
        assert_int_equal(buffer_append(&in, reply.data + reply.size - *left, 1), 0);
        r = handshake_take(&handshake, &in, err);
    }
    return r;
}

#define SWITCHING "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nEmpty:\r\nsec-websocket-accept: "

static void a_handshake_needs_the_proof(void **state)
{
    (void)state;
    struct error err = { 0 };
    size_t left = 0;
    assert_int_equal(handshake_try(SWITCHING, "\r\n\r\nframe", &left, &err), 0);
    assert_int_equal(left, strlen("frame"));
    assert_int_equal(handshake_try(SWITCHING, "x\r\n\r\n", &left, &err), -EPROTO);
    assert_int_equal(handshake_try("SSH-2.0\r\n", NULL, &left, &err), -EPROTO);
    assert_int_equal(handshake_try("HTTP/1.1 404 No\r\nContent-Length: 47\r\n\r\n"
                                   "{\"error\":{\"code\":\"not_found\",\"message\":\"gone\"}}",
                                   NULL, &left, &err),
                     -ENOENT);
    assert_string_equal(err.message, "gone");
}

static int conclusion_after(const char *first, const char *exit_event)
{
    struct error err = { 0 };
    CLEANUP(remote_clear) struct remote remote = { 0 };
    json_auto_t *events = json_pack("[oo]", json_loads(first, 0, NULL), json_loads(exit_event, 0, NULL));
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(remote_take_event(&remote, json_array_get(events, i), 0, &err), 0);
    assert_true(remote.has_ended);
    return remote_conclude(&remote, &err);
}

#define EXITED "{\"type\":\"process_exited\",\"exit_code\":3"

static void lost_output_is_an_error(void **state)
{
    (void)state;
    assert_int_equal(conclusion_after("{\"type\":\"attached\"}", EXITED "}"), 3);
    assert_int_equal(conclusion_after("{\"type\":\"resync_required\"}", EXITED "}"), -ENODATA);
    assert_int_equal(conclusion_after("{\"type\":\"attached\"}", EXITED ",\"output_truncated\":true}"), -ENODATA);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_are_the_same_however_they_are_split),
        cmocka_unit_test(bad_ids_and_endless_events_are_refused),
        cmocka_unit_test(a_handshake_needs_the_proof),
        cmocka_unit_test(lost_output_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What the port proxy makes of a guest's reply. */
#include "lib/cleanup.h"
#include "services/api/native/ports/location.h"
#include "services/api/proxy/crossing.h"
#include "services/api/proxy/upstream.h"
#include "tests/unit/unit.h"

#include <string.h>
#include <sys/param.h>

#define KEY "e2b_0123456789abcdef0123456789abcdef01234567"

static int feed(struct upstream *reply, const char *text, size_t step)
{
    struct error err = { 0 };
    struct reader rest = reader_of(text, strlen(text));
    for (struct span part; rest.left > 0 && reader_span(&rest, MIN(step, rest.left), &part);)
        if (upstream_feed(reply, part, &err) < 0)
            return -EPROTO;
    return upstream_feed(reply, (struct span){ 0 }, &err);
}

static int list_header(void *context, const char *name, const char *value)
{
    return buffer_printf(context, "%s=%s;", name, value);
}

static void replies_are_decoded_however_they_are_split(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool answers_head;
        const char *parsed;
    } cases[] = {
        { "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi and more", false, "200 Content-Length=2;hi" },
        { "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n", true, "200 Content-Length=2;" },
        { "HTTP/1.0 404 No\r\nA:\r\nB: c\r\nD:\r\n\r\nto the end", false, "404 A=;B=c;D=;to the end" },
        { "HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", false, "304 Content-Length=9;" },
        { "HTTP/1.1 103 Hints\r\nLink: x\r\nConnection: close\r\n\r\nHTTP/1.1 204 Done\r\n\r\n", false, "204 " },
        { "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n2;x\r\nbc\r\n0\r\nSet-Cookie: t\r\n\r\n",
          false, "200 Transfer-Encoding=chunked;abc" },
        { "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\nframes", false,
          "101 Connection=upgrade;Upgrade=x;frames" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        for (size_t step = 1; step <= strlen(cases[i].text); step++) {
            CLEANUP(upstream_clear) struct upstream reply;
            upstream_init(&reply, cases[i].answers_head);
            assert_int_equal(feed(&reply, cases[i].text, step), 0);

            CLEANUP(buffer_clear) struct buffer parsed = { 0 };
            buffer_printf(&parsed, "%u ", reply.status);
            upstream_each_header(&reply, list_header, &parsed);
            buffer_append(&parsed, reply.body.data, reply.body.size);
            buffer_append(&parsed, "", 1);
            assert_string_equal((const char *)parsed.data, cases[i].parsed);
        }
    }
}

static void assert_refused(const char *text)
{
    CLEANUP(upstream_clear) struct upstream reply;
    upstream_init(&reply, false);
    assert_int_equal(feed(&reply, text, SIZE_MAX), -EPROTO);
}

static void broken_replies_are_refused(void **state)
{
    (void)state;
    assert_refused("");
    assert_refused("SSH-2.0-OpenSSH\r\n");
    assert_refused("HTTP/1.1 99 Low\r\n\r\n");
    assert_refused("HTTP/1.1 600 High\r\n\r\n");
    assert_refused("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nhi");
    assert_refused("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nhi");
    assert_refused("HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n");
    assert_refused("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n");

    CLEANUP(buffer_clear) struct buffer endless = { 0 };
    while (endless.size <= UPSTREAM_HEAD_MAX_BYTES)
        buffer_printf(&endless, "HTTP/1.1 100 Continue\r\n\r\n");
    buffer_printf(&endless, "HTTP/1.1 204 Done\r\n\r\n");
    assert_refused((const char *)endless.data);
}

static void only_harmless_headers_cross(void **state)
{
    (void)state;
    assert_true(crossing_passes_reply_header("Mcp-Session-Id", "1"));
    assert_true(crossing_passes_reply_header("Sec-WebSocket-Accept", "1"));
    assert_true(crossing_passes_reply_header("Content-Security-Policy", "default-src 'self'"));
    assert_false(crossing_passes_reply_header("content-security-policy", "sandbox Allow-Same-Origin"));
    assert_false(crossing_passes_reply_header("SET-COOKIE2", "a=b"));
    assert_false(crossing_passes_reply_header("Set-Cookie ", "a=b"));
    assert_false(crossing_passes_reply_header("X-Accel-Redirect", "/v1"));
    assert_false(crossing_passes_reply_header("A", "b\rSet-Cookie: a=b"));

    assert_true(crossing_passes_request_header("Authorization", "Bearer the-guest's-own"));
    assert_true(crossing_passes_request_header("Origin", "null"));
    assert_false(crossing_passes_request_header("Authorization", "Bearer " KEY));
    assert_false(crossing_passes_request_header("Referer", "http://a.test/?k=" KEY "&x"));
    assert_false(crossing_passes_request_header("Cookie", "a=b"));
}

static void redirects_cannot_lead_into_the_api(void **state)
{
    (void)state;
    static const struct location_base base = { "api.test:8080", "/p/proxy", "/dir/page", 3000 };
    static const struct {
        const char *location, *rewritten;
    } cases[] = {
        { "/v1/sandboxes", "/p/proxy/v1/sandboxes" },
        { "/p/proxy/known", "/p/proxy/known" },
        { "/p/proxying", "/p/proxy/p/proxying" },
        { "next?up=/../", "/p/proxy/dir/next?up=/../" },
        { "?page=2", "/p/proxy/dir/page?page=2" },
        { "/a..b/..c", "/p/proxy/a..b/..c" },
        { "http://localhost:3000/login", "/p/proxy/login" },
        { "http://API.test:8080/v1/sandboxes", "/p/proxy/v1/sandboxes" },
        { "https://login.example.org:8443/../a", "https://login.example.org:8443/../a" },
        { "//cdn.test/a", "//cdn.test/a" },
        { "/../../v1" },
        { "%2E%2e/open" },
        { "/a/.%2e?x" },
        { "/.\t./v1" },
        { "/.. " },
        { "/\\api.test:8080/v1" },
        { "http:/v1/sandboxes" },
        { "http:///api.test:8080/v1" },
        { "http://api.test:08080/v1" },
        { "http://api.test.:8080/v1" },
        { "http://%61pi.test:8080/v1" },
        { "http://other.test@api.test:8080/v1" },
        { "http://127.1:8080/v1" },
        { "http://0x7f000001:8080/v1" },
        { "http://[::1]:8080/v1" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(buffer_clear) struct buffer out = { 0 };
        int r = location_rewrite(&base, cases[i].location, &out);
        assert_string_equal(r == 0 ? (const char *)out.data : cases[i].location,
                            cases[i].rewritten ? cases[i].rewritten : cases[i].location);
        assert_int_equal(r, cases[i].rewritten ? 0 : -EPERM);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_are_decoded_however_they_are_split),
        cmocka_unit_test(broken_replies_are_refused),
        cmocka_unit_test(only_harmless_headers_cross),
        cmocka_unit_test(redirects_cannot_lead_into_the_api),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

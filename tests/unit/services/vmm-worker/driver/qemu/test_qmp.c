/* The other end is a fake QEMU: a socket that the test fills beforehand. */
#include "lib/cleanup.h"
#include "services/vmm-worker/driver/qmp.h"
#include "tests/unit/unit.h"

#include <sys/socket.h>

static struct qmp qmp;
static int fake;
static struct error err;

static int connect_fake(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    qmp = (struct qmp){ .fd = ends[0], .deadline = deadline_in(60000), .last_id = 6 };
    fake = ends[1];
    return 0;
}

static int disconnect_fake(void **state)
{
    (void)state;
    qmp_clear(&qmp);
    closep(&fake);
    return 0;
}

static void say(const char *text)
{
    assert_int_equal(write(fake, text, strlen(text)), strlen(text));
}

static void a_reply_is_found_among_events_and_stale_replies(void **state)
{
    (void)state;
    say("{\"return\": \"stale\", \"id\": 6}\r\n"
        "{\"event\": \"MIGRATION\", \"data\": {\"status\": \"completed\"}}\r\n"
        "{\"return\": \"fresh\", \"id\": 7}\r\n");
    json_auto_t *result = NULL;
    assert_int_equal(qmp_call(&qmp, "go", json_pack("{s:i}", "n", 1), &result, &err), 0);
    assert_string_equal(json_string_value(result), "fresh");
    assert_int_equal(qmp_await_migration(&qmp, &err), 0);

    char request[128] = { 0 };
    assert_true(read(fake, request, sizeof request - 1) > 0);
    assert_string_equal(request, "{\"execute\":\"go\",\"arguments\":{\"n\":1},\"id\":7}");
}

static void an_error_gives_its_cause_escaped(void **state)
{
    (void)state;
    say("{\"error\": {\"desc\": \"no\\u001b way\"}, \"id\": 7}\r\n");
    assert_int_equal(qmp_call(&qmp, "cont", NULL, NULL, &err), -EIO);
    assert_string_equal(err.message, "QEMU refused cont: no\\x1b way");
}

static void silence_ends_at_the_deadline(void **state)
{
    (void)state;
    qmp.deadline = deadline_in(10);
    assert_int_equal(qmp_call(&qmp, "stop", NULL, NULL, &err), -ETIMEDOUT);
    assert_contains(err.message, "QEMU did not answer stop");
}

static void a_hang_up_is_an_error(void **state)
{
    (void)state;
    closep(&fake);
    assert_int_equal(qmp_call(&qmp, "stop", NULL, NULL, &err), -EPIPE);
    assert_int_equal(qmp_await_migration(&qmp, &err), -ECONNRESET);
}

static void a_failed_load_is_an_error(void **state)
{
    (void)state;
    say("{\"event\": \"MIGRATION\", \"data\": {\"status\": \"failed\"}}\r\n");
    assert_int_equal(qmp_await_migration(&qmp, &err), -EBADMSG);
}

static void an_endless_line_is_refused(void **state)
{
    (void)state;
    static char line[QMP_MESSAGE_MAX_BYTES + 2];
    memset(line, ' ', sizeof line - 1);
    say(line);
    assert_int_equal(qmp_call(&qmp, "stop", NULL, NULL, &err), -EMSGSIZE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, connect_fake, disconnect_fake)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_reply_is_found_among_events_and_stale_replies),
        TEST(an_error_gives_its_cause_escaped),
        TEST(silence_ends_at_the_deadline),
        TEST(a_hang_up_is_an_error),
        TEST(a_failed_load_is_an_error),
        TEST(an_endless_line_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

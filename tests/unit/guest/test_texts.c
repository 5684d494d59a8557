/* The daemon's functions from text to text. */
#include "guest/files/path.h"
#include "guest/process/environment.h"
#include "guest/system/counters.h"
#include "guest/system/etc.h"
#include "guest/system/trust.h"
#include "lib/cleanup.h"
#include "tests/unit/unit.h"

static void paths_start_at_home(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "a/b", "/home/u/a/b" },
        { "~", "/home/u" },
        { "~/a/", "/home/u/a" },
        { "~x", "/home/u/~x" },
        { ".", "/home/u" },
        { "//a/./b//", "/a/b" },
        { "/", "/" },
        { "../x", "/home/u/../x" },
    };
    struct error err = { 0 };
    char path[PATH_MAX];
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(path_from_home(cases[i][0], "/home/u", path, &err), 0);
        assert_string_equal(path, cases[i][1]);
    }
    assert_int_equal(path_from_home("", "/", path, &err), -EINVAL);

    char longest[PATH_MAX] = { 0 };
    memset(longest, 'a', PATH_MAX - 2);
    assert_int_equal(path_from_home(longest, "/", path, &err), 0);
    assert_int_equal(path_from_home(longest, "/h", path, &err), -ENAMETOOLONG);
}

static void a_new_name_replaces_only_its_own_hosts_line(void **state)
{
    (void)state;
    CLEANUP(freep) char *first = hosts_with_name("127.0.0.1 localhost\n192.0.2.1 db", "one");
    CLEANUP(freep) char *second = hosts_with_name(first, "two");
    assert_string_equal(second, "127.0.0.1 localhost\n192.0.2.1 db\n127.0.1.1\ttwo\t# this sandbox\n");
    CLEANUP(freep) char *fresh = hosts_with_name("", "one");
    assert_contains(fresh, "127.0.0.1\tlocalhost\n");
}

static void a_bundle_ends_up_with_the_new_authority_alone(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        { "", "", "new\n" },
        { "a", "", "a\nnew\n" },
        { "a\nnew\nb\n", "new\n", "a\nnew\nb\n" },
        { "a\n", "new\n", "a\nnew\n" },
        { "a\nold\nb\n", "old\n", "a\nb\nnew\n" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(freep) char *bundle = bundle_with_certificate(cases[i][0], cases[i][1], "new\n");
        assert_string_equal(bundle, cases[i][2]);
    }
}

static void counters_are_found_by_their_whole_name(void **state)
{
    (void)state;
    assert_int_equal(counter_in_lines("oom 1\noom_kill 2\noom_group_kill 3\n", "oom_kill"), 2);
    assert_int_equal(counter_in_lines("oom_kill 2\noom 1\n", "oom"), 1);
    assert_int_equal(counter_in_lines("MemTotal:     218320 kB\n", "MemTotal:"), 218320);
    assert_int_equal(counter_in_lines("17\n", ""), 17);
    assert_int_equal(counter_in_lines("max\n", ""), 0);

    const char *snmp = "Ip: Opens\nIp: 9\nTcp: MaxConn OpensLate Opens Last\nTcp: -1 4 5 6\n";
    assert_int_equal(counter_in_columns(snmp, "Tcp:", "Opens"), 5);
    assert_int_equal(counter_in_columns(snmp, "Tcp:", "Last"), 6);
    assert_int_equal(counter_in_columns(snmp, "Tcp:", "Absent"), 0);
}

static void a_commands_variables_lie_over_the_sandboxes(void **state)
{
    (void)state;
    Guest__Variable language = { .name = "LANG", .value = "C" };
    Guest__Variable of_sandbox = { .name = "A", .value = "sandbox" };
    Guest__Variable of_command = { .name = "A", .value = "x=y" };
    Guest__Identity identity = { .n_env = 2, .env = (Guest__Variable *[]){ &language, &of_sandbox } };
    Guest__Command command = { .n_env = 1, .env = (Guest__Variable *[]){ &of_command } };
    struct account account = { .name = "u", .home = "/h", .shell = "/bin/sh", .uid = 1 };

    struct error err = { 0 };
    CLEANUP(freep) char **entries = NULL;
    assert_int_equal(environment_build(&account, &identity, &command, &entries, &err), 0);
    assert_contains(entries[0], "PATH=/h/.local/bin:/usr/local/sbin:");
    static const char *const rest[] = { "HOME=/h", "USER=u", "LOGNAME=u", "SHELL=/bin/sh", "LANG=C", "A=x=y" };
    for (size_t i = 0; i < ARRAY_SIZE(rest); i++)
        assert_string_equal(entries[i + 1], rest[i]);
    assert_null(entries[ARRAY_SIZE(rest) + 1]);

    of_command.name = "A=B";
    assert_int_equal(environment_build(&account, &identity, &command, &entries, &err), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_start_at_home),
        cmocka_unit_test(a_new_name_replaces_only_its_own_hosts_line),
        cmocka_unit_test(a_bundle_ends_up_with_the_new_authority_alone),
        cmocka_unit_test(counters_are_found_by_their_whole_name),
        cmocka_unit_test(a_commands_variables_lie_over_the_sandboxes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

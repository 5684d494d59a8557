#include "cli/copy/location.h"
#include "cli/output/size.h"
#include "cli/verbs/request.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "tests/unit/unit.h"

#include <string.h>

#define LINE(...) ((char *[]){ __VA_ARGS__, NULL })

static int parse(char **argv, struct arguments *args, struct error *err)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    return arguments_parse(command_find(argv[0]), argc, argv, args, err);
}

static void assert_operands(char **argv, const char *expected)
{
    struct error err = { 0 };
    CLEANUP(arguments_clear) struct arguments args = { 0 };
    assert_int_equal(parse(argv, &args, &err), 0);
    char joined[256] = "";
    for (const char **operand = args.operands; *operand; operand++)
        (void)text_format(joined + strlen(joined), sizeof joined - strlen(joined), "[%s]", *operand);
    assert_string_equal(joined, expected);
}

static void assert_refused(char **argv, const char *message)
{
    struct error err = { 0 };
    CLEANUP(arguments_clear) struct arguments args = { 0 };
    assert_int_equal(parse(argv, &args, &err), -EINVAL);
    assert_string_equal(err.message, message);
}

static void options_end_where_the_users_command_begins(void **state)
{
    (void)state;
    assert_operands(LINE("run", "ls", "-d", "--help"), "[ls][-d][--help]");
    assert_operands(LINE("run", "-it", "--", "--odd", "--"), "[--odd][--]");
    assert_operands(LINE("run", "git", "--", "file"), "[git][--][file]");
    assert_operands(LINE("exec", "-u", "root", "box", "-w/tmp", "ls", "-u"), "[box][ls][-u]");
    assert_operands(LINE("exec", "box", "--", "ls", "-l"), "[box][ls][-l]");
    assert_operands(LINE("rm", "a", "-f", "b", "--", "-c"), "[a][b][-c]");
    assert_operands(LINE("cp", "-", "box:f"), "[-][box:f]");
}

static void options_become_a_request(void **state)
{
    (void)state;
    struct error err = { 0 };
    CLEANUP(arguments_clear) struct arguments args = { 0 };
    assert_int_equal(setenv("PASSED", "on", 1), 0);
    assert_int_equal(parse(LINE("create", "-m1g", "--memory=1.5GiB", "--cpus", "2", "-e", "A=b=c", "-ePASSED", "-e",
                                "UNSET_HERE", "-l", "bare", "--idle-timeout", "90"),
                           &args, &err),
                     0);
    json_auto_t *request = NULL;
    assert_int_equal(request_for_sandbox(&args, &request, &err), 0);
    json_auto_t *expected = json_pack("{s{sisi} ss s{ssss} s{ss}}", "resources", "vcpu", 2, "memory_mib", 1536,
                                      "idle_timeout", "90s", "env", "A", "b=c", "PASSED", "on", "metadata", "bare", "");
    assert_true(json_equal(request, expected));
}

static void options_become_a_policy(void **state)
{
    (void)state;
    struct error err = { 0 };
    CLEANUP(arguments_clear) struct arguments args = { 0 };
    assert_int_equal(parse(LINE("create", "--allow", "a.test", "--allow", "*.b.test:22", "--allow", "192.0.2.0/24",
                                "--allow", "192.0.2.1:5432", "--profile", "pip", "--secret", "KEY=k@c.test"),
                           &args, &err),
                     0);
    json_auto_t *policy = NULL;
    assert_int_equal(policy_from_arguments(&args, &policy, &err), 0);
    json_auto_t *allowed =
        json_pack("[{ss} {sss[i]} {ss} {sss[i]} {sss[i]}]", "domain", "a.test", "wildcard_domain", "*.b.test", "ports",
                  22, "cidr", "192.0.2.0/24", "ip", "192.0.2.1", "ports", 5432, "domain", "c.test", "ports", 443);
    json_auto_t *expected =
        json_pack("{s{sssO} s[s] s[{ssssss}]}", "egress", "default_action", "deny", "allow", allowed, "profile", "pip",
                  "credentials", "secret", "k", "host", "c.test", "env", "KEY");
    assert_true(json_equal(policy, expected));
}

static void malformed_network_options_are_refused(void **state)
{
    (void)state;
    static const char *const targets[] = { "", "*", "https://a.test", "a.test/x", "a.test:0", "a.test:65536", "a b" };
    static const char *const secrets[] = { "k", "K=k", "K=@a.test", "=k@a.test", "k@", "k@192.0.2.1" };
    struct error err = { 0 };
    json_t *parsed = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
        assert_int_equal(policy_allow_parse(targets[i], &parsed, &err), -EINVAL);
    for (size_t i = 0; i < ARRAY_SIZE(secrets); i++)
        assert_int_equal(policy_secret_parse(secrets[i], &parsed, &err), -EINVAL);

    const char *twice = "{\"egress\": {},\r\n\"egress\": {}}";
    assert_int_equal(
        policy_document_parse("p.json", (struct span){ (const uint8_t *)twice, strlen(twice) }, &parsed, &err),
        -EINVAL);
    assert_contains(err.message, "p.json:2: duplicate");
}

static void mistakes_are_named(void **state)
{
    (void)state;
    assert_refused(LINE("run"), "run needs [--] COMMAND [ARGUMENT...]");
    assert_refused(LINE("run", "--nope", "ls"), "unknown option --nope");
    assert_refused(LINE("run", "--keep", "-zi", "ls"), "unknown option -z");
    assert_refused(LINE("run", "-e"), "--env needs a value");
    assert_refused(LINE("run", "--keep=1", "ls"), "--keep takes no value");
    assert_refused(LINE("create", "--cpus", "0.5"), "--cpus takes a whole number from 1 to 65535, not \"0.5\"");
    assert_refused(LINE("create", "-m", "512"), "--memory takes a size with a unit, such as 512m or 2g, not \"512\"");
    assert_refused(LINE("ls", "extra"), "unexpected argument \"extra\"");
}

static void assert_options_distinct(const struct command *command)
{
    for (const struct command_option *const *a = command->options; a && *a; a++) {
        assert_non_null((*a)->help);
        assert_int_not_equal((*a)->letter, 'h');
        for (const struct command_option *const *b = a + 1; *b; b++) {
            assert_string_not_equal((*a)->name, (*b)->name);
            assert_true(!(*a)->letter || (*a)->letter != (*b)->letter);
        }
    }
}

static void no_name_in_the_table_hides_another(void **state)
{
    (void)state;
    for (const struct command_group *group = command_groups; group->title; group++) {
        for (const struct command *const *command = group->commands; *command; command++) {
            assert_ptr_equal(command_find((*command)->name), *command);
            assert_true(!(*command)->alias || command_find((*command)->alias) == *command);
            assert_options_distinct(*command);
        }
    }
}

static void sizes_round_up_to_a_mib(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t mib;
    } good[] = { { "512m", 512 }, { "512MB", 512 }, { "2GiB", 2048 },  { "0.1g", 103 },
                 { "1b", 1 },     { "1025k", 2 },   { "1t", 1048576 }, { "4294967295m", UINT32_MAX } };
    static const char *const bad[] = { "", "m", "0m", "-1m", "1", "1.m", ".5g", "1e3m", "0x1m", "1 m", "1mi", "1bb" };

    uint64_t mib = 0;
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        assert_int_equal(size_parse_mib(good[i].text, &mib), 0);
        assert_int_equal(mib, good[i].mib);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(size_parse_mib(bad[i], &mib), -EINVAL);
    assert_int_equal(size_parse_mib("4096t", &mib), -ERANGE);
    assert_string_equal(size_format(1536 << 20).text, "1.5 GiB");
    assert_string_equal(size_format(1023).text, "1023 B");
}

static void copies_go_where_docker_puts_them(void **state)
{
    (void)state;
    static const struct {
        const char *source;
        enum node_kind kind;
        const char *destination;
        enum node_kind found;
        const char *path; /* NULL for a refusal. */
    } cases[] = {
        { "a/f", NODE_DATA, "box:/x", NODE_ABSENT, "/x" },
        { "a/f", NODE_DATA, "box:/x/", NODE_ABSENT, NULL },
        { "a/f", NODE_DATA, "box:x", NODE_DATA, "./x" },
        { "./a:b", NODE_DATA, "box:/", NODE_DIRECTORY, "/a:b" },
        { "a/f", NODE_DATA, "box:~", NODE_DIRECTORY, "./f" },
        { "box:~/d/", NODE_DIRECTORY, "x/", NODE_ABSENT, "./x" },
        { "box:d/", NODE_DIRECTORY, "x", NODE_DIRECTORY, "x/d" },
        { "box:d/.", NODE_DIRECTORY, "x", NODE_DIRECTORY, "x" },
        { "box:d/..", NODE_DIRECTORY, "x", NODE_DIRECTORY, "x" },
        { "box:/", NODE_DIRECTORY, "x", NODE_DIRECTORY, "x" },
        { "box:d", NODE_DIRECTORY, "x/..", NODE_ABSENT, NULL },
        { "box:d", NODE_DIRECTORY, "x", NODE_DATA, NULL },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error err = { 0 };
        struct location source;
        struct location destination;
        assert_int_equal(location_parse(cases[i].source, &source, &err), 0);
        assert_int_equal(location_parse(cases[i].destination, &destination, &err), 0);
        struct node found = { .kind = cases[i].found };
        assert_int_equal(text_copy(found.path, sizeof found.path, destination.path), 0);

        struct place place;
        char path[PATH_MAX];
        assert_int_equal(place_choose(&source, cases[i].kind, &destination, &found, &place, &err) < 0, !cases[i].path);
        if (cases[i].path) {
            assert_int_equal(place_to_path(&place, path, &err), 0);
            assert_string_equal(path, cases[i].path);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_end_where_the_users_command_begins),
        cmocka_unit_test(options_become_a_request),
        cmocka_unit_test(options_become_a_policy),
        cmocka_unit_test(malformed_network_options_are_refused),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(no_name_in_the_table_hides_another),
        cmocka_unit_test(sizes_round_up_to_a_mib),
        cmocka_unit_test(copies_go_where_docker_puts_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

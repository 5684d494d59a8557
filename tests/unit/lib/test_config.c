#include "lib/cleanup.h"
#include "lib/config.h"
#include "tests/unit/unit.h"

static struct values {
    const char *path;
    uint64_t count;
    uint64_t wait_ms;
    bool is_on;
    unsigned driver;
} values;

static const char *const drivers[] = { "auto", "qemu", NULL };
static const struct config_key keys[] = {
    { "path", CONFIG_TEXT, offsetof(struct values, path), .fallback = "/default" },
    { "warm_pool", CONFIG_NUMBER, offsetof(struct values, count), "2", .max = 10 },
    { "wait", CONFIG_DURATION, offsetof(struct values, wait_ms), .fallback = "1s" },
    { "on", CONFIG_FLAG, offsetof(struct values, is_on), .fallback = "no" },
    { "driver", CONFIG_CHOICE, offsetof(struct values, driver), "auto", .choices = drivers },
};
static const struct config_section section = { "worker", keys, ARRAY_SIZE(keys), &values };

#define BYTES(literal) (const char *)(literal), sizeof(literal) - sizeof((literal)[0])

static void files_work_as_people_save_them(void **state)
{
    (void)state;
    static const struct {
        const char *bytes;
        size_t size;
    } files[] = {
        { BYTES("[worker]\non=yes\nwait=1.5m\ndriver=qemu\npath=/é b") },
        { BYTES("\xef\xbb\xbf[Worker]\r\nON = True\r\nWait = 1.5M\r\nDriver = QEMU\r\nPath = /é b\r\n") },
        { BYTES("[worker]\ron=on\rwait=90s\rdriver=qemu\rpath='/é b'\r") },
        { BYTES("# a\n[api]\nx=1\n [ worker ]\n  on: 1 ; why\n\twait = 90s # why\n driver=qemu\n path=\"/é b\"\n") },
        { BYTES(u"\ufeff[worker]\r\non=yes\r\nwait=90s\r\ndriver=qemu\r\npath=/é b") },
    };
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        CLEANUP(config_freep) struct config *config = NULL;
        struct error err = { 0 };
        if (config_parse("f.ini", files[i].bytes, files[i].size, &section, 1, &config, &err) < 0)
            fail_msg("file %zu: %s", i, err.message);
        assert_true(values.is_on);
        assert_int_equal(values.wait_ms, 90000);
        assert_int_equal(values.driver, 1);
        assert_int_equal(values.count, 2);
        assert_string_equal(values.path, "/é b");
    }
}

static void mistakes_are_named_with_their_line(void **state)
{
    (void)state;
    static const struct {
        const char *bytes;
        size_t size;
        const char *message;
    } files[] = {
        { BYTES("[worker]\r\n\r\nwarm_poll = 1"), "f.ini:3: unknown key \"warm_poll\" in [worker]" },
        { BYTES("[wroker]\non = 1"), "f.ini:2: \"on\" is in the unknown section [wroker]" },
        { BYTES("on = 1"), "f.ini:1: \"on\" stands before any [section]" },
        { BYTES("[worker]\non"), "f.ini:2: expected [section] or key = value" },
        { BYTES("[worker]\non = 1\nON = 0"), "f.ini:3: worker.on is set twice" },
        { BYTES("[worker]\nwarm_pool = 11"), "f.ini:2: worker.warm_pool: \"11\" is not a whole number from 0 to 10" },
        { BYTES("[worker]\ndriver = xen"), "f.ini:2: worker.driver: \"xen\" is not one of auto, qemu" },
        { BYTES("[worker]\0on = 1"), "f.ini: it holds a NUL byte; save it as UTF-8 text" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        struct config *config = NULL;
        struct error err = { 0 };
        assert_int_equal(config_parse("f.ini", files[i].bytes, files[i].size, &section, 1, &config, &err), -EINVAL);
        assert_string_equal(err.message, files[i].message);
    }
}

static void a_long_line_is_whole_or_refused(void **state)
{
    (void)state;
    static char text[10000] = "[worker]\npath=";
    size_t start = strlen(text);
    memset(text + start, 'x', sizeof(text) - start);
    CLEANUP(config_freep) struct config *config = NULL;
    struct error err = { 0 };
    assert_int_equal(config_parse("f.ini", text, sizeof(text), &section, 1, &config, &err), -EINVAL);
    assert_contains(err.message, "f.ini:2: the line is longer than");
    assert_int_equal(config_parse("f.ini", text, start + 4000, &section, 1, &config, &err), 0);
    assert_int_equal(strlen(values.path), 4000);
}

static void the_environment_overrides(void **state)
{
    (void)state;
    CLEANUP(config_freep) struct config *config = NULL;
    struct error err = { 0 };
    clearenv();
    setenv("BERTH_WORKER_WARM_POOL", "7", 1);
    setenv("BERTH_URL", "http://localhost", 1);
    assert_int_equal(config_load(NULL, &section, 1, &config, &err), 0);
    assert_int_equal(values.count, 7);

    setenv("BERTH_WORKER_WARM_POLL", "7", 1);
    assert_int_equal(config_load(NULL, &section, 1, &config, &err), -EINVAL);
    assert_contains(err.message, "BERTH_WORKER_WARM_POLL: unknown key");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_work_as_people_save_them),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(a_long_line_is_whole_or_refused),
        cmocka_unit_test(the_environment_overrides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

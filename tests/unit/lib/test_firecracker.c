#include "lib/cleanup.h"
#include "lib/firecracker.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static void releases_are_told_apart(void **state)
{
    (void)state;
    static const struct {
        const char *printed;
        int code;
        const char *version;
    } cases[] = {
        { "Firecracker v1.15.1\n\nFirecracker exiting successfully", 0, "1.15.1" },
        { "Jailer v1.15.0\n", 0, "1.15.0" },
        { "Firecracker v1.16.2", 0, "1.16.2" },
        { "Firecracker v1.17.0-dev\n", 0, "1.17.0" },
        { "Firecracker " FIRECRACKER_RELEASE, 0, &FIRECRACKER_RELEASE[1] },
        { "Firecracker v1.14.4", -ENOTSUP, "" },
        { "Firecracker v1.16.0", -ENOTSUP, "" },
        { "Firecracker v1.16.1", -ENOTSUP, "" },
        { "Firecracker v1.9.20", -ENOTSUP, "" },
        { "Firecracker v2.15.2", -ENOTSUP, "" },
        { "Firecracker v1.15", -EINVAL, "" },
        { "Firecracker v1..1", -EINVAL, "" },
        { "Firecracker v1.4294967311.0", -EINVAL, "" },
        { "QEMU emulator version 1.15.1", -EINVAL, "" },
        { "", -EINVAL, "" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char version[FIRECRACKER_VERSION_SIZE] = "";
        struct error err = { 0 };
        assert_int_equal(firecracker_version_parse(cases[i].printed, version, &err), cases[i].code);
        assert_string_equal(version, cases[i].version);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(releases_are_told_apart) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "lib/cleanup.h"
#include "services/vmm-worker/machine/ending.h"
#include "tests/unit/unit.h"

#define PANIC "[ 9.1] Kernel panic - not syncing: sysrq triggered crash\n[ 9.2] CPU: 0\n"
#define DEAD_INIT "[ 9.1] Kernel panic - not syncing: Attempted to kill init! exitcode=0xb\n[ 9.2] RIP: 0033:0x4010\n"

static void each_ending_has_its_word_and_sentence(void **state)
{
    (void)state;
    static const struct {
        struct ending ending;
        const char *reason, *sentence;
    } cases[] = {
        { { 0, 0, PANIC }, "kernel_panic", "not syncing: sysrq triggered crash" },
        { { -1, 0, PANIC }, "kernel_panic", "not syncing: sysrq triggered crash" },
        { { 0, 0, DEAD_INIT }, "kernel_panic", "exitcode=0xb; RIP: 0033:0x4010" },
        { { 0, 0, "[ 9.0] RIP: 0010:get_inbuf+0x1\n" DEAD_INIT }, "kernel_panic", "=0xb; RIP: 0010:get_inbuf+0x1" },
        { { 0, 0, "RIP: 0010:f\nKernel panic: Fatal exception\n" }, "kernel_panic", "exception; RIP: 0010:f" },
        { { 0, 0, "" }, "guest_shutdown", "powered off" },
        { { -1, 0, "[ 3.0] reboot: Power down\n" }, "guest_shutdown", "powered off" },
        { { 137, 1, "" }, "out_of_memory", "out of memory" },
        { { 1, 0, "first\nqemu: no such drive\n\n" }, "vmm_exited", "status 1: qemu: no such drive" },
        { { -1, 0, "\033[2J" }, "vmm_exited", "last printed: \\x1b[2J" },
        /* A guest cannot pass off the host's doing as its own. */
        { { 137, 0, PANIC }, "vmm_exited", "killed by signal 9" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error cause = { 0 };
        assert_string_equal(ending_explain(&cases[i].ending, &cause), cases[i].reason);
        assert_contains(cause.message, cases[i].sentence);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_ending_has_its_word_and_sentence) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

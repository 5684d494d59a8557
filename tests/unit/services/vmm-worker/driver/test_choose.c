/* The choice of a driver. The CPU's flags, /dev/kvm, the VMMs and the trial boot are fakes, in a mount namespace. */
#include "lib/cleanup.h"
#include "lib/firecracker.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/driver/choose.h"

#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mount.h>

#include <cmocka.h>

#define SCRATCH "/run"
#define NO_KVM "There is no KVM: the CPU shows neither vmx nor svm."

static struct worker_settings settings;
static char reason[DRIVER_REASON_SIZE];
static struct error err;
static const char *failing_drivers;
static char trials[64];

static void fake_cpu(const char *flags)
{
    char text[128];
    text_format(text, sizeof text, "model name\t: Fake\nflags\t\t: fpu %s sse2\n", flags);
    (void)umount2("/proc/cpuinfo", MNT_DETACH);
    assert_int_equal(fs_replace(SCRATCH "/cpuinfo", text, strlen(text), 0644), 0);
    assert_int_equal(mount(SCRATCH "/cpuinfo", "/proc/cpuinfo", NULL, MS_BIND, NULL), 0);
}

static void fake_program(const char *path, const char *prints)
{
    char text[128];
    text_format(text, sizeof text, "#!/bin/sh\necho '%s'\n", prints);
    assert_int_equal(fs_replace(path, text, strlen(text), 0755), 0);
}

static int fake_trial(void *context, const struct driver *driver, struct deadline deadline, struct error *why)
{
    (void)context;
    assert_false(deadline_passed(deadline));
    text_format(&trials[strlen(trials)], sizeof trials - strlen(trials), "%s;", driver->name);
    return strstr(failing_drivers, driver->name) ? error_set(why, -ETIMEDOUT, "the guest hung") : 0;
}

static int enter_namespace(void **state)
{
    (void)state;
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("scratch", SCRATCH, "tmpfs", 0, NULL) < 0 || mount("fake", "/dev", "tmpfs", 0, NULL) < 0)
        fail_msg("this test needs root: %s", strerror(errno));
    return 0;
}

/* A host that has everything. */
static int set_up(void **state)
{
    (void)state;
    settings = (struct worker_settings){
        .state_dir = SCRATCH,
        .qemu = SCRATCH "/qemu",
        .firecracker = SCRATCH "/firecracker",
        .jailer = SCRATCH "/jailer",
        .kernel_arguments = "",
        .allow_emulation = true,
        .step_timeout_ms = 60000,
    };
    failing_drivers = "";
    fake_cpu("svm");
    fake_program(settings.qemu, "QEMU emulator version 7.2.19 (Debian)");
    fake_program(settings.firecracker, "Firecracker v1.15.1");
    fake_program(settings.jailer, "Jailer v1.15.1");
    (void)unlink(SCRATCH "/driver.json");
    return fs_replace("/dev/kvm", "", 0, 0600);
}

/* "NAME ACCEL", or the error. */
static const char *choose(void)
{
    static char chosen[32];
    CLEANUP(freep) struct driver *driver = NULL;
    trials[0] = '\0';
    if (driver_choose(&settings, &(struct driver_trial){ .boot = fake_trial }, &driver, reason, &err) < 0)
        return err.message;
    text_format(chosen, sizeof chosen, "%s %s", driver->name, driver->accel);
    return chosen;
}

static void firecracker_comes_first(void **state)
{
    (void)state;
    assert_string_equal(choose(), "firecracker kvm");
    assert_string_equal(trials, "firecracker;");
    assert_string_equal(reason, "Firecracker 1.15.1 on KVM, the best that works here.");
}

static void without_firecracker_it_says_how_to_install_it(void **state)
{
    (void)state;
    assert_int_equal(unlink(settings.jailer), 0);
    assert_string_equal(choose(), "qemu kvm");
    assert_string_equal(reason, "QEMU 7.2.19 on KVM, the best that works here.\n"
                                "Not Firecracker on KVM: /run/jailer is not installed.\n"
                                "To install Firecracker:\n" FIRECRACKER_INSTALL_COMMANDS);
}

static void a_wrong_release_is_never_booted(void **state)
{
    (void)state;
    fake_program(settings.jailer, "Jailer v1.15.0");
    assert_string_equal(choose(), "qemu kvm");
    assert_string_equal(trials, "qemu;");
    assert_non_null(strstr(reason, "/run/firecracker is version 1.15.1, but /run/jailer is 1.15.0"));

    fake_program(settings.firecracker, "Firecracker v1.16.1");
    assert_string_equal(choose(), "qemu kvm");
    assert_non_null(strstr(reason, "/run/firecracker: it is version 1.16.1, and Berth needs"));
}

static void kvm_is_not_tried_without_the_cpu_flag(void **state)
{
    (void)state;
    fake_cpu("svm_lock");
    assert_string_equal(choose(), "qemu tcg");
    assert_string_equal(trials, "");
    assert_string_equal(reason, "QEMU 7.2.19 in software emulation, the best that works here.\n" NO_KVM);

    settings.driver = DRIVER_QEMU_KVM;
    assert_string_equal(choose(), "no driver works here.\n" NO_KVM);
}

static void kvm_is_not_tried_without_the_device(void **state)
{
    (void)state;
    assert_int_equal(unlink("/dev/kvm"), 0);
    assert_string_equal(choose(), "qemu tcg");
    assert_non_null(strstr(reason, "cannot open /dev/kvm"));
}

static void emulation_must_be_allowed(void **state)
{
    (void)state;
    settings.driver = DRIVER_QEMU_TCG;
    assert_string_equal(choose(), "qemu tcg");
    settings.allow_emulation = false;
    assert_string_equal(choose(), "no driver works here.\nNot QEMU in software emulation: it is no security boundary, "
                                  "and worker.allow_emulation is not set.");
}

static void a_driver_that_is_asked_for_has_no_fallback(void **state)
{
    (void)state;
    settings.driver = DRIVER_FIRECRACKER;
    failing_drivers = "firecracker";
    assert_string_equal(choose(), "no driver works here.\nNot Firecracker on KVM: the guest hung.");

    assert_int_equal(unlink(settings.firecracker), 0);
    assert_non_null(strstr(choose(), FIRECRACKER_INSTALL_COMMANDS));

    settings.driver = DRIVER_QEMU;
    assert_string_equal(choose(), "qemu kvm");
    assert_string_equal(reason, "QEMU 7.2.19 on KVM, as worker.driver asks.");
}

static void the_outcome_is_remembered_until_something_changes(void **state)
{
    (void)state;
    static const char said[] = "QEMU 7.2.19 in software emulation, the best that works here.\n"
                               "Not Firecracker on KVM: the guest hung.\n"
                               "Not QEMU on KVM: the guest hung.\n"
                               "To try again at the next start, remove /run/driver.json.";
    failing_drivers = "firecracker qemu";
    assert_string_equal(choose(), "qemu tcg");
    assert_string_equal(trials, "firecracker;qemu;");
    assert_string_equal(reason, said);

    failing_drivers = "";
    assert_string_equal(choose(), "qemu tcg");
    assert_string_equal(trials, "");
    assert_string_equal(reason, said);

    fake_program(settings.firecracker, "Firecracker v1.17.0");
    fake_program(settings.jailer, "Jailer v1.17.0");
    assert_string_equal(choose(), "firecracker kvm");
}

static void a_damaged_memo_is_replaced(void **state)
{
    (void)state;
    assert_int_equal(fs_replace(SCRATCH "/driver.json", "{\"format\":", 10, 0600), 0);
    assert_string_equal(choose(), "firecracker kvm");
    assert_string_equal(choose(), "firecracker kvm");
    assert_string_equal(trials, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(firecracker_comes_first, set_up),
        cmocka_unit_test_setup(without_firecracker_it_says_how_to_install_it, set_up),
        cmocka_unit_test_setup(a_wrong_release_is_never_booted, set_up),
        cmocka_unit_test_setup(kvm_is_not_tried_without_the_cpu_flag, set_up),
        cmocka_unit_test_setup(kvm_is_not_tried_without_the_device, set_up),
        cmocka_unit_test_setup(emulation_must_be_allowed, set_up),
        cmocka_unit_test_setup(a_driver_that_is_asked_for_has_no_fallback, set_up),
        cmocka_unit_test_setup(the_outcome_is_remembered_until_something_changes, set_up),
        cmocka_unit_test_setup(a_damaged_memo_is_replaced, set_up),
    };
    return cmocka_run_group_tests(tests, enter_namespace, NULL);
}

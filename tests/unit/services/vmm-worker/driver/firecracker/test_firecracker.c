/* The driver's requests and its handling of failures, in real slots, against the fake in fake_firecracker.h. */
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/driver/firecracker.h"
#include "services/vmm-worker/driver/firecracker_client.h"
#include "services/vmm-worker/driver/firecracker_reply.h"
#include "services/vmm-worker/host/console.h"
#include "services/vmm-worker/host/jail.h"
#include "tests/unit/services/vmm-worker/driver/firecracker/fake_firecracker.h"

#include <fcntl.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <cmocka.h>

/* A tmpfs in this test's own mount namespace. */
#define SCRATCH "/run"
#define UID_BASE 1879040000
#define PATIENT deadline_in(60000)
#define IMPATIENT deadline_in(200)

#define STARTED "JAILED AS 1879040000:1879040000\nGET /\n"
#define LIMIT(rate) "{'bandwidth':{'size':" #rate ",'refill_time':1000}}"
#define REFUSAL(length, fault) "HTTP/1.1 400 \r\nContent-Length: " #length "\r\n\r\n{\"fault_message\":\"" fault "\"}"
#define SNAPSHOT(type)                                                                                                 \
    "PUT /snapshot/create {'snapshot_type':'" type "','snapshot_path':'saved/state','mem_file_path':'saved/memory'}\n"

static struct slots *slots;
static struct slot slot;
static struct driver *driver;
static struct vm *vm;
static struct error err;
static size_t transcript_seen;

static const struct vm_spec spec = {
    .slot = &slot,
    .vcpus = 2,
    .memory_mib = 256,
    .kernel = SCRATCH "/kernel",
    .initramfs = SCRATCH "/initramfs",
    .kernel_arguments = "noxsave",
    .drives = { { SCRATCH "/disk", false }, { SCRATCH "/modules", true } },
    .drive_count = 2,
    .disk_rate = 5000000000,
};

static void make_driver(bool allows_unfiltered)
{
    char self[PATH_MAX];
    assert_non_null(realpath("/proc/self/exe", self));
    free(driver);
    assert_int_equal(
        firecracker_driver_new(&(struct firecracker_options){ self, self, allows_unfiltered }, &driver, &err), 0);
}

static int set_up_all(void **state)
{
    (void)state;
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("scratch", SCRATCH, "tmpfs", 0, NULL) < 0)
        fail_msg("this test needs root: %s", strerror(errno));

    assert_int_equal(mkdir(SCRATCH "/image", 0700), 0);
    static const char *const files[] = { SCRATCH "/kernel",  SCRATCH "/initramfs",    SCRATCH "/disk",
                                         SCRATCH "/modules", SCRATCH "/image/memory", SCRATCH "/image/state" };
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        assert_int_equal(fs_replace(files[i], "", 0, 0644), 0);

    char cgroup[32];
    text_format(cgroup, sizeof cgroup, "berth-fake-%d", getpid());
    return slots_open(SCRATCH "/berth", cgroup, UID_BASE, &slots, &err);
}

static int tear_down_all(void **state)
{
    (void)state;
    slots_freep(&slots);
    return 0;
}

static int set_up(void **state)
{
    (void)state;
    make_driver(false);
    transcript_seen = 0;
    assert_int_equal(fs_remove_tree(SCRATCH "/new"), 0);
    assert_int_equal(mkdir(SCRATCH "/new", 0700), 0);
    return slot_create(slots, &(struct cgroup_limits){ CGROUP_PERIOD_US, 1 << 30, 64 }, &slot, &err);
}

static int tear_down(void **state)
{
    (void)state;
    if (vm)
        driver->destroy(TAKE(vm));
    pid_t left = cgroup_first_process(slot.cgroup);
    slot_destroy(slots, &slot, PATIENT);
    free(TAKE(driver));
    assert_int_equal(left, 0);
    return 0;
}

static void script(const char *text)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/" FAKE_SCRIPT_FILE, slot.dir);
    assert_int_equal(fs_replace(path, text, strlen(text), 0600), 0);
}

/* What the fake has been asked since the last call. */
static const char *requests(void)
{
    static char transcript[CONSOLE_KEPT_BYTES];
    console_read(&slot, transcript, sizeof transcript);
    const char *news = &transcript[transcript_seen];
    transcript_seen = strlen(transcript);
    return news;
}

static void restore(void)
{
    assert_int_equal(driver->restore(driver, &spec, SCRATCH "/image", PATIENT, &vm, &err), 0);
    (void)requests();
}

/* As a restarted worker would. */
static int adopt(struct deadline deadline)
{
    closep(&vm->process.pidfd);
    free(TAKE(vm));
    return driver->adopt(driver, &spec, deadline, &vm, &err);
}

static int try_to_write(const char *name)
{
    CLEANUP(closep) int fd = jail_open(&slot, name, O_WRONLY);
    return fd < 0 ? fd : 0;
}

static void boot_configures_every_device_and_then_starts(void **state)
{
    (void)state;
    assert_int_equal(driver->boot(driver, &spec, PATIENT, &vm, &err), 0);
    /* clang-format off */
    assert_string_equal(requests(), STARTED
        "PUT /machine-config {'vcpu_count':2,'mem_size_mib':256,'track_dirty_pages':true}\n"
        "PUT /boot-source {'kernel_image_path':'kernel','initrd_path':'initramfs',"
            "'boot_args':'console=ttyS0 quiet reboot=k panic=-1 pci=off 8250.nr_uarts=1 noxsave'}\n"
        "PUT /drives/drive0 {'drive_id':'drive0','path_on_host':'drive0','is_root_device':false,"
            "'is_read_only':false,'cache_type':'Writeback','rate_limiter':" LIMIT(5000000000) "}\n"
        "PUT /drives/drive1 {'drive_id':'drive1','path_on_host':'drive1','is_root_device':false,"
            "'is_read_only':true,'cache_type':'Writeback','rate_limiter':" LIMIT(5000000000) "}\n"
        "PUT /network-interfaces/eth0 {'iface_id':'eth0','host_dev_name':'tap0','guest_mac':'06:00:a9:fe:00:02',"
            "'rx_rate_limiter':" LIMIT(0) ",'tx_rate_limiter':" LIMIT(0) "}\n"
        "PUT /vsock {'guest_cid':3,'uds_path':'v.sock'}\n"
        "PUT /entropy {}\n"
        "PUT /actions {'action_type':'InstanceStart'}\n");
    /* clang-format on */
    assert_int_equal(try_to_write(FIRECRACKER_ROOT "drive0"), 0);
    assert_int_equal(try_to_write(FIRECRACKER_ROOT "drive1"), -EROFS);
    assert_int_equal(try_to_write(FIRECRACKER_ROOT "kernel"), -EROFS);
}

static void a_baseline_is_a_cpu_template(void **state)
{
    (void)state;
    struct vm_spec masked = spec;
    masked.cpu_baseline = "T2S";
    assert_int_equal(driver->boot(driver, &masked, PATIENT, &vm, &err), 0);
    assert_non_null(strstr(requests(), "'track_dirty_pages':true,'cpu_template':'T2S'}\n"));
}

static void restore_sets_the_limits_and_leaves_the_guest_paused(void **state)
{
    (void)state;
    assert_int_equal(driver->restore(driver, &spec, SCRATCH "/image", PATIENT, &vm, &err), 0);
    /* clang-format off */
    assert_string_equal(requests(), STARTED
        "PUT /snapshot/load {'snapshot_path':'loaded/state',"
            "'mem_backend':{'backend_type':'File','backend_path':'loaded/memory'},'track_dirty_pages':true}\n"
        "PATCH /network-interfaces/eth0 {'iface_id':'eth0',"
            "'rx_rate_limiter':" LIMIT(0) ",'tx_rate_limiter':" LIMIT(0) "}\n"
        "PATCH /drives/drive0 {'drive_id':'drive0','rate_limiter':" LIMIT(5000000000) "}\n"
        "PATCH /drives/drive1 {'drive_id':'drive1','rate_limiter':" LIMIT(5000000000) "}\n");
    /* clang-format on */

    assert_int_equal(driver->resume(vm, PATIENT, &err), 0);
    assert_int_equal(driver->pause(vm, PATIENT, &err), 0);
    assert_string_equal(requests(), "PATCH /vm {'state':'Resumed'}\nPATCH /vm {'state':'Paused'}\n");
}

static void the_jail_shares_the_memory_file_and_cannot_write_it(void **state)
{
    (void)state;
    restore();
    struct stat original, jailed;
    CLEANUP(closep) int fd = jail_open(&slot, FIRECRACKER_ROOT "loaded/memory", O_RDONLY);
    assert_int_equal(fstat(fd, &jailed), 0);
    assert_int_equal(stat(SCRATCH "/image/memory", &original), 0);
    assert_true(jailed.st_dev == original.st_dev && jailed.st_ino == original.st_ino);
    assert_int_equal(try_to_write(FIRECRACKER_ROOT "loaded/memory"), -EROFS);
}

static void assert_image_was_taken_back(void)
{
    struct stat status;
    assert_int_equal(stat(SCRATCH "/new/memory", &status), 0);
    assert_int_equal(status.st_uid, 0);
    assert_int_equal(status.st_mode, S_IFREG | 0644);

    struct stat jailed;
    CLEANUP(closep) int fd = jail_open(&slot, FIRECRACKER_ROOT "saved/memory", O_RDONLY);
    assert_int_equal(fstat(fd, &jailed), 0);
    assert_int_not_equal(jailed.st_dev, status.st_dev);
}

static void a_save_is_a_diff_only_over_the_latest(void **state)
{
    (void)state;
    restore();
    assert_int_equal(driver->save(vm, SCRATCH "/new", SCRATCH "/image", PATIENT, &err), 0);
    assert_image_was_taken_back();
    CLEANUP(freep) char *memory = NULL;
    assert_int_equal(fs_read(SCRATCH "/new/memory", 100, &memory, NULL), 0);
    assert_string_equal(memory, FAKE_MEMORY_BYTES);

    assert_int_equal(mkdir(SCRATCH "/new/next", 0755), 0);
    assert_int_equal(driver->save(vm, SCRATCH "/new/next", SCRATCH "/new", PATIENT, &err), 0);
    assert_int_equal(driver->save(vm, SCRATCH "/new", SCRATCH "/image", PATIENT, &err), 0);
    assert_string_equal(requests(), SNAPSHOT("Diff") SNAPSHOT("Diff") SNAPSHOT("Full"));
}

static void a_save_after_a_failed_one_is_full_even_for_the_next_worker(void **state)
{
    (void)state;
    restore();
    script("PUT /snapshot/create\n" REFUSAL(64, "write: No space left on device (os error 28)"));
    assert_int_equal(driver->save(vm, SCRATCH "/new", SCRATCH "/image", PATIENT, &err), -ENOSPC);
    assert_image_was_taken_back();

    script("nothing\n");
    assert_int_equal(adopt(PATIENT), 0);
    assert_int_equal(driver->save(vm, SCRATCH "/new", SCRATCH "/image", PATIENT, &err), 0);
    assert_string_equal(requests(), SNAPSHOT("Diff") "GET /\n" SNAPSHOT("Full"));
}

static void adoption_finds_the_same_process(void **state)
{
    (void)state;
    restore();
    pid_t pid = vm->process.pid;
    assert_int_equal(adopt(PATIENT), 0);
    assert_int_equal(vm->process.pid, pid);
    assert_int_equal(driver->save(vm, SCRATCH "/new", SCRATCH "/image", PATIENT, &err), 0);
    assert_string_equal(requests(), "GET /\n" SNAPSHOT("Diff"));
}

static void adoption_refuses_a_vmm_that_has_no_guest(void **state)
{
    (void)state;
    assert_int_equal(driver->adopt(driver, &spec, PATIENT, &vm, &err), -ESRCH);
    assert_string_equal(err.message, "slot 0 holds no Firecracker");

    restore();
    script("GET\nHTTP/1.1 200 \r\nContent-Length: 23\r\n\r\n{\"state\":\"Not started\"}");
    assert_int_equal(adopt(PATIENT), -ESRCH);
    assert_string_equal(err.message, "the Firecracker in slot 0 has no guest");
}

static void the_channel_waits_for_the_guest_and_keeps_its_first_bytes(void **state)
{
    (void)state;
    restore();
    CLEANUP(closep) int fd = -1;
    assert_int_equal(driver->open_channel(vm, PATIENT, &fd, &err), 0);
    assert_string_equal(requests(), "CONNECT 52\nCONNECT 52\nCONNECT 52\n");
    assert_true(fcntl(fd, F_GETFL) & O_NONBLOCK);

    char bytes[16] = "";
    assert_int_equal(read(fd, bytes, sizeof bytes - 1), strlen(FAKE_GUEST_BYTES));
    assert_string_equal(bytes, FAKE_GUEST_BYTES);
}

struct failure {
    const char *script;
    int code;
    const char *message;
};

static struct deadline deadline_for(const struct failure *failure)
{
    return failure->code == -ETIMEDOUT ? IMPATIENT : PATIENT;
}

static void a_channel_that_fails_says_why(void **state)
{
    (void)state;
    static const struct failure failures[] = {
        { "CONNECT\n", -ETIMEDOUT, "the guest did not accept a vsock connection in time" },
        { "CONNECT\n" FAKE_HANG, -ETIMEDOUT, "the guest did not accept a vsock connection in time" },
        { "CONNECT\nOK \n", -EBADMSG, "Firecracker's answer to CONNECT to the guest is malformed or too long" },
        { "CONNECT\nOK 111111111111111111111\n", -EBADMSG,
          "Firecracker's answer to CONNECT to the guest is malformed or too long" },
        { "CONNECT\n" FAKE_EXIT, -ESRCH, "Firecracker ended before CONNECT to the guest" },
    };
    restore();
    for (size_t i = 0; i < ARRAY_SIZE(failures); i++) {
        int fd = -1;
        script(failures[i].script);
        assert_int_equal(driver->open_channel(vm, deadline_for(&failures[i]), &fd, &err), failures[i].code);
        assert_string_equal(err.message, failures[i].message);
    }
}

static void a_request_that_fails_says_why(void **state)
{
    (void)state;
    static char flood[2 * FIRECRACKER_REPLY_MAX_BYTES];
    text_format(flood, sizeof flood, "PATCH\nHTTP/1.1 200 \r\nContent-Length: 999999999\r\n\r\n%*s",
                FIRECRACKER_REPLY_MAX_BYTES, "");
    static const struct failure failures[] = {
        { "PATCH\n" REFUSAL(34, "busy\\u001b[2J!"), -EIO, "Firecracker refused PATCH /vm: busy\\x1b[2J!" },
        { "PATCH\nHTTP/1.1 500 \r\nContent-Length: 1\r\n\r\n?", -EIO, "Firecracker refused PATCH /vm with status 500" },
        { "PATCH\nnonsense", -EBADMSG, "Firecracker's answer to PATCH /vm is malformed or too long" },
        { flood, -EMSGSIZE, "Firecracker's answer to PATCH /vm is malformed or too long" },
        { "PATCH\nHTTP/1.1 204 \r\n", -ECONNRESET, "Firecracker hung up during PATCH /vm" },
        { "PATCH\n" FAKE_HANG, -ETIMEDOUT, "Firecracker did not answer PATCH /vm in time" },
        { "PATCH\n" FAKE_EXIT, -ECONNRESET, "Firecracker hung up during PATCH /vm" },
    };
    restore();
    for (size_t i = 0; i < ARRAY_SIZE(failures); i++) {
        script(failures[i].script);
        assert_int_equal(driver->pause(vm, deadline_for(&failures[i]), &err), failures[i].code);
        assert_string_equal(err.message, failures[i].message);
    }

    assert_true(process_wait(&vm->process, PATIENT));
    assert_int_equal(driver->pause(vm, PATIENT, &err), -ESRCH);
    assert_string_equal(err.message, "Firecracker ended before PATCH /vm");
}

/* In the next four, tear_down() checks that the VMM is gone. */

static void a_boot_stops_at_the_first_refusal(void **state)
{
    (void)state;
    script("PUT /vsock\n" REFUSAL(22, "no"));
    assert_int_equal(driver->boot(driver, &spec, PATIENT, &vm, &err), -EIO);
    assert_string_equal(err.message, "Firecracker refused PUT /vsock: no");
    assert_null(strstr(requests(), "/actions"));
}

static void a_load_that_is_refused_fails_the_restore(void **state)
{
    (void)state;
    script("PUT /snapshot/load\n" REFUSAL(27, "bad CRC"));
    assert_int_equal(driver->restore(driver, &spec, SCRATCH "/image", PATIENT, &vm, &err), -EIO);
    assert_string_equal(err.message, "Firecracker refused PUT /snapshot/load: bad CRC");
}

static void a_jailer_that_fails_is_noticed(void **state)
{
    (void)state;
    script(FAKE_BAD_JAILER);
    assert_int_equal(driver->boot(driver, &spec, PATIENT, &vm, &err), -ESRCH);
}

static void a_vmm_with_no_filter_gets_no_guest(void **state)
{
    (void)state;
    script(FAKE_UNFILTERED);
    assert_int_equal(driver->boot(driver, &spec, PATIENT, &vm, &err), -EPERM);
    assert_non_null(strstr(err.message, "worker.allow_unfiltered_vmm"));
    assert_string_equal(requests(), STARTED);
}

static void a_vmm_with_no_filter_runs_where_that_is_allowed(void **state)
{
    (void)state;
    make_driver(true);
    script(FAKE_UNFILTERED);
    assert_false(firecracker_ran_unfiltered(driver));
    restore();
    assert_true(firecracker_ran_unfiltered(driver));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    if (argc > 1)
        return fake_firecracker_main(argc, argv);

    const struct CMUnitTest tests[] = {
        TEST(boot_configures_every_device_and_then_starts),
        TEST(a_baseline_is_a_cpu_template),
        TEST(restore_sets_the_limits_and_leaves_the_guest_paused),
        TEST(the_jail_shares_the_memory_file_and_cannot_write_it),
        TEST(a_save_is_a_diff_only_over_the_latest),
        TEST(a_save_after_a_failed_one_is_full_even_for_the_next_worker),
        TEST(adoption_finds_the_same_process),
        TEST(adoption_refuses_a_vmm_that_has_no_guest),
        TEST(the_channel_waits_for_the_guest_and_keeps_its_first_bytes),
        TEST(a_channel_that_fails_says_why),
        TEST(a_request_that_fails_says_why),
        TEST(a_boot_stops_at_the_first_refusal),
        TEST(a_load_that_is_refused_fails_the_restore),
        TEST(a_jailer_that_fails_is_noticed),
        TEST(a_vmm_with_no_filter_gets_no_guest),
        TEST(a_vmm_with_no_filter_runs_where_that_is_allowed),
    };
    return cmocka_run_group_tests(tests, set_up_all, tear_down_all);
}

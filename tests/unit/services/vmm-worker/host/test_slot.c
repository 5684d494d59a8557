/* Real cgroups, namespaces and mounts, with a shell in the VMM's place. */
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/host/console.h"
#include "services/vmm-worker/host/jail.h"
#include "services/vmm-worker/host/netns.h"
#include "services/vmm-worker/host/watcher.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define UID_BASE 1800000000
#define WAIT deadline_in(60000)

static const struct cgroup_limits limits = { CGROUP_PERIOD_US, 64 << 20, 16 };
static char run_dir[32];
static struct slots *slots;
static struct slot slot;
static struct error err;

#define assert_ok(call)                                                                                                \
    do {                                                                                                               \
        if ((call) < 0)                                                                                                \
            fail_msg("%s", err.message);                                                                               \
    } while (0)

static void reopen(void)
{
    slots_freep(&slots);
    assert_ok(slots_open(run_dir, strrchr(run_dir, '/') + 1, UID_BASE, &slots, &err));
}

static int make_slot(void **state)
{
    (void)state;
    text_copy(run_dir, sizeof run_dir, "/tmp/berth-slots-XXXXXX");
    assert_non_null(mkdtemp(run_dir));
    reopen();
    assert_ok(slot_create(slots, &limits, &slot, &err));
    return 0;
}

static void count_found(void *count, const char *name)
{
    (void)name;
    ++*(int *)count;
}

static int sweep_and_find_nothing(void **state)
{
    (void)state;
    reopen();
    slots_sweep(slots, WAIT);
    slots_freep(&slots);

    int cgroup_count = 0;
    CLEANUP(cgroups_freep) struct cgroups *cgroups = NULL;
    CLEANUP(freep) char *mounts = NULL;
    assert_ok(cgroups_open(strrchr(run_dir, '/') + 1, &cgroups, &err));
    cgroups_each(cgroups, count_found, &cgroup_count);
    assert_int_equal(cgroup_count, 0);
    assert_int_equal(fs_read("/proc/self/mounts", 1 << 24, &mounts, NULL), 0);
    assert_null(strstr(mounts, run_dir));
    return fs_remove_tree(run_dir);
}

static struct process start(const char *script, const char *root)
{
    struct process process;
    struct process_spec spec = { .argv = (const char *[]){ "/bin/sh", "-c", script, NULL }, .root = root };
    assert_ok(process_start(&slot, &spec, WAIT, &process, &err));
    return process;
}

static const char *run(const char *script, const char *root)
{
    static char output[1024];
    CLEANUP(process_kill) struct process process = start(script, root);
    assert_true(process_wait(&process, WAIT));
    console_read(&slot, output, sizeof output);
    return output;
}

static const char *stage_system(void)
{
    static const char *const names[] = { "root/bin", "root/lib", "root/lib64", "root/usr" };
    static char root[PATH_MAX];
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_ok(jail_stage(&slot, strchr(names[i], '/'), names[i], JAIL_READ, &err));
    text_format(root, sizeof root, "%s/root", slot.dir);
    return root;
}

static void the_namespace_has_a_tap_and_no_way_out(void **state)
{
    (void)state;
    const char *output = run("echo $(tail -n +3 /proc/net/dev | cut -d: -f1) routes $(tail -n +2 /proc/net/route | "
                             "cut -f2) ipv6 $(grep -s tap /proc/net/if_inet6) end",
                             NULL);
    assert_contains(output, "tap0");
    assert_contains(output, "routes 0000FEA9 ipv6 end");
}

static void a_jailed_process_has_only_what_was_staged(void **state)
{
    (void)state;
    char shared[PATH_MAX];
    text_format(shared, sizeof shared, "%s/shared", run_dir);
    assert_int_equal(fs_replace(shared, "kept", 4, 0666), 0);
    assert_ok(jail_stage(&slot, shared, "root/shared", JAIL_READ, &err));
    CLEANUP(closep) int leaked = dup(STDOUT_FILENO);

    char script[256];
    text_format(script, sizeof script,
                "echo $$ $(id -u) $(id -G) /*; echo >/shared; echo >/new; echo >&%d; cat /shared", leaked);
    const char *output = run(script, stage_system());
    assert_contains(output, "1 1800000000 1800000000 /bin /lib /lib64 /shared /usr\n");
    assert_contains(output, "/shared: Read-only file system");
    assert_contains(output, "/new: Read-only file system");
    assert_contains(output, "Bad file descriptor");
    assert_contains(output, "kept");
}

static void a_link_in_a_jail_is_not_followed(void **state)
{
    (void)state;
    char link[PATH_MAX];
    CLEANUP(closep) int listener = jail_listen(&slot, "real/socket");
    text_format(link, sizeof link, "%s/to-socket", slot.dir);
    assert_int_equal(symlink("real/socket", link), 0);
    text_format(link, sizeof link, "%s/to-directory", slot.dir);
    assert_int_equal(symlink("real", link), 0);

    CLEANUP(closep) int direct = jail_connect(&slot, "real/socket");
    assert_true(listener >= 0 && direct >= 0);
    assert_int_equal(jail_connect(&slot, "to-socket"), -EINVAL);
    assert_int_equal(jail_connect(&slot, "to-directory/socket"), -ENOTDIR);
    assert_int_equal(jail_open(&slot, "to-directory/file", O_WRONLY | O_CREAT), -ENOTDIR);
    assert_true(jail_stage(&slot, run_dir, "to-directory", JAIL_READ, &err) < 0);
}

static void a_program_that_cannot_start_says_why(void **state)
{
    (void)state;
    struct process process;
    struct process_spec spec = { .argv = (const char *[]){ "/no/such/vmm", NULL } };
    assert_int_equal(process_start(&slot, &spec, WAIT, &process, &err), -ENOENT);
    assert_contains(err.message, "cannot start /no/such/vmm: cannot execute it");
}

static void the_memory_limit_holds(void **state)
{
    (void)state;
    struct cgroup_usage usage;
    run("exec dd if=/dev/zero of=/dev/null bs=128M count=1", NULL);
    assert_ok(cgroup_read_usage(slot.cgroup, &usage, &err));
    assert_true(usage.cpu_us > 0);

    CLEANUP(freep) char *swaps = NULL;
    assert_int_equal(fs_read("/proc/swaps", 1 << 16, &swaps, NULL), 0);
    if (strchr(swaps, '/')) {
        print_message("the host has swap, which the limit does not count\n");
        skip();
    }
    assert_true(usage.oom_kills > 0);
}

static void the_next_worker_adopts_one_slot_and_sweeps_the_other(void **state)
{
    (void)state;
    CLEANUP(process_kill) struct process kept = start("exec sleep 600", NULL);
    assert_ok(slot_create(slots, &limits, &slot, &err));
    CLEANUP(process_kill) struct process orphan = start("exec sleep 600", NULL);

    reopen();
    CLEANUP(process_kill) struct process found = { .pidfd = -1 };
    assert_int_equal(slot_adopt(slots, 2, &slot, &err), -ESRCH);
    assert_ok(slot_adopt(slots, 0, &slot, &err));
    assert_ok(process_find(&slot, &found, &err));
    slots_sweep(slots, WAIT);
    assert_int_equal(found.pid, kept.pid);
    assert_false(process_wait(&kept, deadline_in(0)));
    assert_true(process_wait(&orphan, WAIT));

    CLEANUP(freep) uint32_t *numbers = NULL;
    size_t count = 0;
    assert_int_equal(slots_list(slots, &numbers, &count), 0);
    assert_int_equal(count, 1);
    assert_int_equal(numbers[0], 0);
}

static void signal_event(void *event)
{
    eventfd_write(*(int *)event, 1);
}

static void a_flooded_console_is_bounded_and_recovers(void **state)
{
    (void)state;
    char path[PATH_MAX];
    struct stat status;
    run("head -c 8M /dev/zero", NULL);
    console_path(&slot, path);
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_size, 1 << 20);

    /* It ends only once three times the console's size has been taken. */
    static struct watcher *watcher;
    struct watch watch = { 0 };
    CLEANUP(closep) int ended = eventfd(0, 0);
    CLEANUP(process_kill)
    struct process process = start("for i in 1 2 3 4 5 6; do until head -c 512K /dev/zero; do sleep 0.05; done; done; "
                                   "until echo last words; do sleep 0.05; done",
                                   NULL);
    assert_ok(watcher_start(&watcher, &err));
    assert_ok(watcher_add(watcher, &watch, &slot, &process, signal_event, &ended, &err));
    assert_true(deadline_poll(WAIT, ended, POLLIN) > 0);
    watcher_remove(watcher, &watch);

    char output[12];
    console_read(&slot, output, sizeof output);
    assert_string_equal(output, "last words\n");
    assert_int_equal(process_exit_code(&process), 0);
}

static atomic_bool stops_forking;

static void *fork_and_hold_descriptors(void *unused)
{
    while (!stops_forking) {
        pid_t child = (pid_t)syscall(SYS_fork);
        if (child == 0)
            _exit(poll(NULL, 0, 2));
        waitpid(child, NULL, 0);
    }
    return unused;
}

static void a_new_tap_opens_while_other_threads_start_processes(void **state)
{
    (void)state;
    char path[64];
    text_format(path, sizeof path, "%s/raced", run_dir);
    pthread_t forker;
    assert_int_equal(pthread_create(&forker, NULL, fork_and_hold_descriptors, NULL), 0);
    int failures = 0;
    for (int i = 0; i < 200; i++) {
        int r = netns_create(path, UID_BASE, &err);
        CLEANUP(closep) int tap = r < 0 ? r : netns_open_tap(path);
        failures += tap < 0;
        netns_remove(path);
    }
    stops_forking = true;
    pthread_join(forker, NULL);
    assert_int_equal(failures, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_slot, sweep_and_find_nothing)

int main(void)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
        perror("these tests need root");
        return 1;
    }
    const struct CMUnitTest tests[] = {
        TEST(the_namespace_has_a_tap_and_no_way_out),
        TEST(a_new_tap_opens_while_other_threads_start_processes),
        TEST(a_jailed_process_has_only_what_was_staged),
        TEST(a_link_in_a_jail_is_not_followed),
        TEST(a_program_that_cannot_start_says_why),
        TEST(the_memory_limit_holds),
        TEST(the_next_worker_adopts_one_slot_and_sweeps_the_other),
        TEST(a_flooded_console_is_bounded_and_recovers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

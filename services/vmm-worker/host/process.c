#include "services/vmm-worker/host/process.h"

#include "lib/cleanup.h"
#include "lib/privilege.h"
#include "services/vmm-worker/host/console.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <linux/sched.h>
#include <linux/seccomp.h>

#define KILL_WAIT_MS 10000
#define STANDARD_FDS 3

/* To mount its root, to make devices and directories there for the slot's user, and to become that user. */
#define JAILER_CAPABILITIES                                                                                            \
    (CAPABILITY(SYS_ADMIN) | CAPABILITY(MKNOD) | CAPABILITY(CHOWN) | CAPABILITY(FOWNER) | CAPABILITY(DAC_OVERRIDE) |   \
     CAPABILITY(SETUID) | CAPABILITY(SETGID))

/* All that the child needs, opened beforehand. */
struct launch {
    const struct slot *slot;
    const struct process_spec *spec;
    struct cgroup_entry cgroup;
    int netns;
    int input;
    int console;
    int report[2];
};

/* What a child that fails writes to the report pipe. An exec closes it with nothing written. */
struct launch_failure {
    unsigned step;
    int code;
};

/* The steps run in the child of a process with threads, so they make only system calls. Each returns -1 and sets
 * errno when it fails. */

static int join_slot(struct launch *launch)
{
    for (size_t i = 0; i < launch->cgroup.task_count; i++)
        if (write(launch->cgroup.tasks[i], "0", 1) < 0)
            return -1;
    return setns(launch->netns, CLONE_NEWNET);
}

static int leave_worker(struct launch *launch)
{
    (void)launch;
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    umask(022);

    /* A core file would hold all of a tenant's memory. */
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) < 0)
        return -1;
    return setsid() < 0 ? -1 : chdir("/");
}

static int arrange_descriptors(struct launch *launch)
{
    int fds[STANDARD_FDS + PROCESS_FDS_MAX] = { launch->input, launch->console, launch->console };
    int count = STANDARD_FDS;
    for (size_t i = 0; i < launch->spec->fd_count; i++)
        fds[count++] = launch->spec->fds[i];

    /* First out of the way, since one may have the number that another is to get. */
    int report = fcntl(launch->report[1], F_DUPFD_CLOEXEC, count);
    if (report < 0)
        return -1;
    launch->report[1] = report;
    for (int i = 0; i < count; i++)
        fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count);
    for (int i = 0; i < count; i++)
        if (dup2(fds[i], i) < 0)
            return -1;
    return close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC);
}

static int enter_root(struct launch *launch)
{
    const char *root = launch->spec->root;
    if (mount(NULL, "/", NULL, MS_REC | (root ? MS_PRIVATE : MS_SLAVE), NULL) < 0)
        return -1;
    if (!root)
        return 0;
    if (mount(root, root, NULL, MS_BIND | MS_REC, NULL) < 0 ||
        mount(NULL, root, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NOSUID, NULL) < 0)
        return -1;
    /* Detaching the old root lets go of the host's mounts, which would otherwise stay busy as long as the VM lives. */
    if (chdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return -1;
    return chdir("/");
}

static int drop_privileges(struct launch *launch)
{
    uid_t id = launch->slot->uid;
    const struct privilege vmm = { id, id }, jailer = { .capabilities = JAILER_CAPABILITIES };
    return privilege_drop(launch->spec->root ? vmm : jailer) < 0 ? -1 : 0;
}

static int install_filter(struct launch *launch)
{
    return launch->spec->filter ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, launch->spec->filter) : 0;
}

static int execute(struct launch *launch)
{
    char *const environment[] = { NULL };
    return execve(launch->spec->argv[0], (char *const *)launch->spec->argv, environment);
}

static const struct {
    int (*run)(struct launch *launch);
    const char *what;
} steps[] = {
    { join_slot, "join the slot's cgroup and network namespace" },
    { leave_worker, "leave the worker's session" },
    { arrange_descriptors, "arrange its descriptors" },
    { enter_root, "enter its jail" },
    { drop_privileges, "give up privileges" },
    { install_filter, "install a seccomp filter" },
    { execute, "execute it" },
};

static _Noreturn void run_child(struct launch *launch)
{
    unsigned step = 0;
    while (step < ARRAY_SIZE(steps) && steps[step].run(launch) == 0)
        step++;

    struct launch_failure failure = { step, -errno };
    _exit(write(launch->report[1], &failure, sizeof failure) < 0 ? 126 : 127);
}

static void launch_clear(struct launch *launch)
{
    cgroup_entry_clear(&launch->cgroup);
    closep(&launch->netns);
    closep(&launch->input);
    closep(&launch->console);
    closep(&launch->report[0]);
    closep(&launch->report[1]);
}

static int open_for_launch(const char *path, int flags, int *fd, struct error *err)
{
    *fd = open(path, flags | O_CLOEXEC);
    return *fd < 0 ? error_errno(err, -errno, "cannot open %s", path) : 0;
}

static int launch_prepare(struct launch *launch, struct error *err)
{
    char console[PATH_MAX];
    console_path(launch->slot, console);
    if (pipe2(launch->report, O_CLOEXEC) < 0)
        return error_errno(err, -errno, "cannot make a pipe");

    int r = cgroup_entry_init(&launch->cgroup, launch->slot->cgroup, err);
    if (r == 0)
        r = open_for_launch(launch->slot->netns, O_RDONLY, &launch->netns, err);
    if (r == 0)
        r = open_for_launch(launch->spec->input ? launch->spec->input : "/dev/null", O_RDONLY, &launch->input, err);
    if (r == 0)
        r = open_for_launch(console, O_WRONLY | O_APPEND, &launch->console, err);
    return r;
}

static int launch_await(struct launch *launch, struct deadline deadline, struct error *err)
{
    const char *program = launch->spec->argv[0];
    closep(&launch->report[1]);
    if (deadline_poll(deadline, launch->report[0], POLLIN) < 0)
        return error_set(err, -ETIMEDOUT, "%s did not start in time", program);

    struct launch_failure failure;
    if (read(launch->report[0], &failure, sizeof failure) == sizeof failure && failure.step < ARRAY_SIZE(steps))
        return error_errno(err, failure.code, "cannot start %s: cannot %s", program, steps[failure.step].what);
    return 0;
}

int process_start(const struct slot *slot, const struct process_spec *spec, struct deadline deadline,
                  struct process *out, struct error *err)
{
    CLEANUP(launch_clear) struct launch launch = { slot, spec, { .directory = -1 }, -1, -1, -1, { -1, -1 } };
    int r = launch_prepare(&launch, err);
    if (r < 0)
        return r;

    CLEANUP(process_kill) struct process process = { .pidfd = -1 };
    struct clone_args arguments = {
        .flags = CLONE_PIDFD | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS,
        .pidfd = (uintptr_t)&process.pidfd,
        .exit_signal = SIGCHLD,
    };
    if (launch.cgroup.directory >= 0) {
        arguments.flags |= CLONE_INTO_CGROUP;
        arguments.cgroup = (unsigned)launch.cgroup.directory;
    }
    process.pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (process.pid == 0)
        run_child(&launch);
    if (process.pid < 0)
        return error_errno(err, -errno, "cannot make a process for %s", spec->argv[0]);

    r = launch_await(&launch, deadline, err);
    if (r < 0)
        return r;
    *out = (struct process){ process.pid, take_fd(&process.pidfd) };
    return 0;
}

int process_find(const struct slot *slot, struct process *out, struct error *err)
{
    pid_t pid = cgroup_first_process(slot->cgroup);
    CLEANUP(closep) int pidfd = pid > 0 ? pidfd_open(pid, 0) : -1;
    if (pid > 0 && pidfd < 0 && errno != ESRCH)
        return error_errno(err, -errno, "cannot open process %d", pid);

    /* Asked again, because the number could have gone to another process before the pidfd held it. */
    if (pidfd < 0 || cgroup_first_process(slot->cgroup) != pid)
        return error_set(err, -ESRCH, "the VMM in slot %u has ended", slot->index);
    *out = (struct process){ pid, take_fd(&pidfd) };
    return 0;
}

bool process_wait(const struct process *process, struct deadline deadline)
{
    return deadline_poll(deadline, process->pidfd, POLLIN) > 0;
}

int process_exit_code(const struct process *process)
{
    siginfo_t info = { 0 };
    if (waitid(P_PIDFD, (id_t)process->pidfd, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid == 0)
        return -1;
    return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

void process_doom(const struct process *process)
{
    (void)pidfd_send_signal(process->pidfd, SIGKILL, NULL, 0);
}

void process_kill(struct process *process)
{
    if (process->pidfd < 0)
        return;

    siginfo_t info;
    process_doom(process);
    if (process_wait(process, deadline_in(KILL_WAIT_MS)))
        (void)waitid(P_PIDFD, (id_t)process->pidfd, &info, WEXITED | WNOHANG);
    closep(&process->pidfd);
}

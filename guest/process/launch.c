#include "guest/process/launch.h"

#include "lib/cleanup.h"

#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define ARGUMENTS_MAX 16384
/* execvp() copies the arguments' pointers to the stack in order to run a script. */
#define CHILD_STACK_BYTES (ARGUMENTS_MAX * sizeof(char *) + (size_t)64 * 1024)

enum child_step { STEP_SETUP, STEP_CWD, STEP_EXEC };

/* The child runs in the daemon's memory, and reports here. */
struct child {
    const struct launch *launch;
    char **argv;
    enum child_step step;
    int code;
};

/* Raw system calls, because the C library would change the IDs of every thread of the daemon too. */
static bool become(const struct account *account)
{
    return syscall(SYS_setgroups, account->group_count, account->groups) == 0 &&
           syscall(SYS_setgid, account->gid) == 0 && syscall(SYS_setuid, account->uid) == 0;
}

static bool set_up(const struct launch *launch)
{
    if (setsid() < 0)
        return false;
    for (int number = STDIN_FILENO; number <= STDERR_FILENO; number++)
        if (dup2(wiring_child_fd(launch->wiring, number), number) < 0)
            return false;
    if (launch->command->pty && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return false;
    return become(launch->account);
}

/* Returns only on failure. */
static void execute(struct child *child)
{
    const struct launch *launch = child->launch;
    if (!set_up(launch))
        return;
    child->step = STEP_CWD;
    /* Accounts such as nobody have no home. */
    if (chdir(launch->cwd) < 0 && *launch->command->cwd)
        return;
    child->step = STEP_EXEC;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(child->argv[0], child->argv);
}

static _Noreturn void run_child(struct child *child)
{
    execute(child);
    child->code = errno;
    _exit(child->code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* Like vfork, which copies no page tables, but straight into a cgroup, which spares the move. Only clone3 can do
 * that; it has no wrapper, and a child on a new stack cannot return from syscall(). */
static long clone_child(struct child *child)
{
    static _Alignas(16) char stack[CHILD_STACK_BYTES];
    struct clone_args arguments = {
        .flags = CLONE_VM | CLONE_VFORK | CLONE_INTO_CGROUP,
        .exit_signal = SIGCHLD,
        .stack = (uintptr_t)stack,
        .stack_size = sizeof(stack),
        .cgroup = (uint64_t)child->launch->cgroup_fd,
    };
    long result = SYS_clone3;
#ifdef __x86_64__
    __asm__ volatile("syscall\n"
                     "test %%rax, %%rax\n"
                     "jnz 1f\n"
                     "mov %%rdx, %%rdi\n"
                     "call *%%rbx\n"
                     "1:"
                     : "+a"(result)
                     : "D"(&arguments), "S"(sizeof(arguments)), "d"(child), "b"(run_child)
                     : "rcx", "r11", "cc", "memory");
#else
#error "clone_child() needs a few instructions for this architecture"
#endif
    return result;
}

static void explain(const struct child *child)
{
    const char *program = child->argv[0];
    const char *reason = child->code == ENOENT && !strchr(program, '/') ? "command not found" : strerror(child->code);
    /* Short enough for the empty pipe or terminal to take at once. */
    dprintf(wiring_child_fd(child->launch->wiring, STDERR_FILENO), "%.1024s: %s\n", program, reason);
}

int launch_process(const struct launch *launch, pid_t *pid, struct error *err)
{
    const Guest__Command *command = launch->command;
    if (!command->n_argv || command->n_argv > ARGUMENTS_MAX)
        return error_set(err, -EINVAL, "a command has 1 to %d arguments", ARGUMENTS_MAX);
    CLEANUP(freep) char **argv = calloc(command->n_argv + 1, sizeof(*argv));
    if (!argv)
        return error_no_memory(err);
    memcpy(argv, command->argv, command->n_argv * sizeof(*argv));

    /* execvp() takes the PATH to search, as well as the environment, from here. No helper thread reads it. */
    struct child child = { .launch = launch, .argv = argv };
    environ = launch->environment;
    long result = clone_child(&child);
    environ = NULL;

    if (result == -EAGAIN)
        return error_set(err, -EAGAIN, "cannot start the command: the sandbox is at its limit of processes");
    if (result < 0 || (child.code && child.step == STEP_SETUP))
        return error_errno(err, result < 0 ? (int)result : -child.code, "cannot start the command");
    if (child.code && child.step == STEP_CWD)
        return error_set(err, -EINVAL, "cannot use the working directory %s: %s", launch->cwd, strerror(child.code));
    if (child.code)
        explain(&child);
    *pid = (pid_t)result;
    return 0;
}

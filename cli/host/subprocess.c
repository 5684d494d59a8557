#include "cli/host/subprocess.h"

#include "lib/cleanup.h"
#include "lib/fs.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#define TIMEOUT_MS 120000

static int spawn(const char *const *argv, int output, pid_t *pid)
{
    char program[PATH_MAX];
    int r = fs_find_program(argv[0], program, sizeof program);
    if (r < 0)
        return r;

    /* If the caller left this signal ignored, there would be no status to wait for. */
    (void)signal(SIGCHLD, SIG_DFL);

    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) != 0 ||
        posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) != 0)
        return -ENOMEM;
    return -posix_spawn(pid, program, &actions, NULL, (char *const *)argv, environ);
}

int subprocess_run(const char *const *argv, struct printed *out, struct error *err)
{
    CLEANUP(closep) int output = memfd_create("output", MFD_CLOEXEC);
    pid_t pid = 0;
    int r = output < 0 ? error_negative(-errno) : spawn(argv, output, &pid);
    if (r < 0)
        return error_errno(err, r, "cannot run %s", argv[0]);

    CLEANUP(closep) int process = pidfd_open(pid, 0);
    if (process < 0 || deadline_poll(deadline_in(TIMEOUT_MS), process, POLLIN) < 0)
        kill(pid, SIGKILL);
    int status = 0;
    bool succeeded = TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;

    struct printed printed = { "" };
    ssize_t size = pread(output, printed.text, sizeof printed.text - 1, 0);
    while (size > 0 && printed.text[size - 1] == '\n')
        printed.text[--size] = '\0';
    if (!succeeded && size <= 0)
        return error_set(err, -ECHILD, "%s failed, and did not say why", argv[0]);
    if (!succeeded)
        return error_set(err, -ECHILD, "%s", printed.text);
    if (out)
        *out = printed;
    return 0;
}

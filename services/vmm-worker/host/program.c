#include "services/vmm-worker/host/program.h"

#include "lib/cleanup.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

static int read_answer(int fd, char *out, size_t size, struct deadline deadline)
{
    size_t length = 0;
    for (ssize_t got = 1; got > 0 && length < size - 1; length += (size_t)got) {
        if (deadline_poll(deadline, fd, POLLIN) < 0)
            return -ETIMEDOUT;
        got = read(fd, out + length, size - 1 - length);
        if (got < 0)
            return -errno;
    }
    out[length] = '\0';
    return 0;
}

int program_ask(const char *path, const char *argument, char *out, size_t size, struct deadline deadline,
                struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, -errno, "cannot make a pipe");
    CLEANUP(closep) int answer = ends[0];

    pid_t pid = 0;
    const char *const argv[] = { path, argument, NULL };
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    int r = -posix_spawn(&pid, path, &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (r < 0)
        return error_errno(err, r, "cannot run %s", path);

    r = read_answer(answer, out, size, deadline);
    (void)kill(pid, SIGKILL);
    (void)waitpid(pid, NULL, 0);
    return r < 0 ? error_errno(err, r, "%s %s gave no answer", path, argument) : 0;
}

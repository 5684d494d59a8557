#include "services/gateway/root/proxies.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/sanitizer.h"
#include "lib/text.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Control never waits for a proxy, so there must be room for the answer to every call that one may have open. */
#define ANSWERS_BYTES (4 * 1024 * 1024)

int proxies_start(struct proxies *proxies, uint32_t slot, uid_t user)
{
    proxies_stop(proxies, slot);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    CLEANUP(closep) int ours = ends[0];
    CLEANUP(closep) int theirs = ends[1];
    if (setsockopt(ours, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ ANSWERS_BYTES }, sizeof(int)) < 0)
        return -errno;

    char name[] = "berth-proxy";
    char flag[] = PROXY_FLAG;
    char user_text[16];
    text_format(user_text, sizeof(user_text), "%u", user);
    /* It gets no environment, where the bus's password may be, and no way to write to our log, but for a
     * sanitizer's reports. */
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    int failure = posix_spawn_file_actions_adddup2(&files, theirs, STDIN_FILENO);
    for (int fd = STDOUT_FILENO; fd <= (IS_SANITIZED ? STDOUT_FILENO : STDERR_FILENO) && !failure; fd++)
        failure = posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_WRONLY, 0);
    if (!failure)
        failure = posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    pid_t pid = 0;
    if (!failure)
        failure = posix_spawn(&pid, "/proc/self/exe", &files, NULL, (char *[]){ name, flag, user_text, NULL },
                              (char *[]){ NULL });
    posix_spawn_file_actions_destroy(&files);
    if (failure)
        return -failure;
    proxies->pids[slot] = pid;
    return take_fd(&ours);
}

void proxies_stop(struct proxies *proxies, uint32_t slot)
{
    pid_t pid = proxies->pids[slot];
    if (pid == 0)
        return;
    /* Waited for, because it holds the slot's sockets and namespace. */
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    proxies->pids[slot] = 0;
}

void proxies_reap(struct proxies *proxies)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (uint32_t slot = 0; slot < SLOTS_MAX; slot++) {
            if (proxies->pids[slot] != pid)
                continue;
            proxies->pids[slot] = 0;
            if (status != 0)
                log_warn("the proxy of slot %u ended: %s", slot,
                         WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : strerror(WEXITSTATUS(status)));
        }
    }
}

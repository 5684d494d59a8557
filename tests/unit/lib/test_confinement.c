/* Each kind's filter, tried in a child. The calls have arguments that make them fail or do nothing if they are let
 * through, so the error tells the filter's answer from the kernel's. */
#include "lib/confinement.h"

#include "lib/cleanup.h"
#include "tests/unit/unit.h"

#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define NOBODY 65534
#define KILLED (128 + SIGSYS)

struct trial {
    enum confinement kind;
    int outcome; /* The errno, or KILLED. */
    long call, arguments[3];
};

static const struct trial trials[] = {
    { CONFINE_STATELESS, 0, SYS_socket, { AF_INET, SOCK_STREAM } },
    { CONFINE_STATELESS, ENOSYS, SYS_socket, { AF_PACKET, SOCK_RAW } },
    { CONFINE_STATELESS, ENOSYS, SYS_execve },
    { CONFINE_STATELESS, ENOSYS, SYS_unshare },
    { CONFINE_STATELESS, ENOSYS, SYS_clone3 },
    { CONFINE_STATELESS, ENOSYS, SYS_mkdir },
    { CONFINE_BROKER, EFAULT, SYS_mkdir },
    { CONFINE_BROKER, ENOSYS, SYS_execve },
    { CONFINE_BUS, EFAULT, SYS_execve },
    { CONFINE_BUS, ENOSYS, SYS_setns, { -1, CLONE_NEWNET } },
    { CONFINE_GATEWAY_ROOT, EBADF, SYS_setns, { -1, CLONE_NEWNET } },
    { CONFINE_GATEWAY_ROOT, ENOSYS, SYS_setns, { -1, CLONE_NEWNS } },
    { CONFINE_GATEWAY_ROOT, ENOSYS, SYS_umount2 },
    { CONFINE_WORKER, EINVAL, SYS_umount2, { 0, -1 } },
    { CONFINE_WORKER, ENOSYS, SYS_keyctl, { -1 } },
    { CONFINE_WORKER, ENOSYS, SYS_pidfd_getfd, { -1 } },
    { CONFINE_SUPERVISOR, EINVAL, SYS_umount2, { 0, -1 } },
    { CONFINE_SUPERVISOR, ENOSYS, SYS_pidfd_getfd, { -1 } },
    { CONFINE_PROXY, EBADF, SYS_close, { -1 } },
    { CONFINE_PROXY, KILLED, SYS_execve },
};

static int outcome_of(const struct trial *trial)
{
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        if (confinement_enter(trial->kind, NOBODY, NOBODY, &(struct error){ 0 }) < 0)
            _exit(UINT8_MAX);
        _exit(syscall(trial->call, trial->arguments[0], trial->arguments[1], trial->arguments[2]) < 0 ? errno : 0);
    }
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void each_kind_has_its_own_calls(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(trials); i++) {
        int outcome = outcome_of(&trials[i]);
        if (outcome != trials[i].outcome)
            fail_msg("trial %zu gave %d, not %d", i, outcome, trials[i].outcome);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_kind_has_its_own_calls) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "services/gateway/proxy/confine.h"

#include "lib/cleanup.h"
#include "lib/service.h"
#include "lib/text.h"

#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define DATA_MAX_BYTES ((rlim_t)512 * 1024 * 1024)

static const int allowed[] = {
    /* Sockets that exist already. */
    SCMP_SYS(accept4),
    SCMP_SYS(read),
    SCMP_SYS(write),
    SCMP_SYS(recvfrom),
    SCMP_SYS(recvmsg),
    SCMP_SYS(getsockopt),
    SCMP_SYS(setsockopt),
    SCMP_SYS(shutdown),
    SCMP_SYS(close),
    SCMP_SYS(lseek),
    /* The event loop. */
    SCMP_SYS(epoll_ctl),
    SCMP_SYS(epoll_wait),
    SCMP_SYS(epoll_pwait),
    SCMP_SYS(epoll_pwait2),
    SCMP_SYS(clock_gettime),
    SCMP_SYS(gettimeofday),
    SCMP_SYS(time),
    SCMP_SYS(restart_syscall),
    /* The C library and OpenSSL. */
    SCMP_SYS(brk),
    SCMP_SYS(munmap),
    SCMP_SYS(mremap),
    SCMP_SYS(madvise),
    SCMP_SYS(futex),
    SCMP_SYS(getrandom),
    SCMP_SYS(getpid),
    SCMP_SYS(sysinfo),
    SCMP_SYS(exit_group),
};

/* Libraries look for optional files, such as the time zone, and do without. */
static const int refused[] = { SCMP_SYS(openat), SCMP_SYS(newfstatat), SCMP_SYS(statx) };

/* Allowed, unless the argument has the flag. */
static const struct {
    int call;
    unsigned argument;
    uint64_t flag;
} restricted[] = {
    { SCMP_SYS(mmap), 2, PROT_EXEC },
    /* With that flag a send is also a connect. */
    { SCMP_SYS(sendto), 3, MSG_FASTOPEN },
    { SCMP_SYS(sendmsg), 2, MSG_FASTOPEN },
};

int confine_become(const char *user)
{
    uint64_t id;
    if (text_to_u64(user, UINT32_MAX - 1, &id) < 0 || id == 0)
        return -EINVAL;
    struct error err = { 0 };
    int r = service_drop_privileges(&(struct service){ .user = (uid_t)id }, &err);
    if (r < 0)
        return r;
    (void)signal(SIGPIPE, SIG_IGN);
    if (setrlimit(RLIMIT_DATA, &(struct rlimit){ DATA_MAX_BYTES, DATA_MAX_BYTES }) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_NAME, "berth-proxy") < 0)
        return -errno;
    return 0;
}

int confine_calls(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    if (!filter)
        return -ENOMEM;
    int r = 0;
    for (size_t i = 0; i < ARRAY_SIZE(allowed) && r == 0; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    for (size_t i = 0; i < ARRAY_SIZE(refused) && r == 0; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOENT), refused[i], 0);
    for (size_t i = 0; i < ARRAY_SIZE(restricted) && r == 0; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, restricted[i].call, 1,
                             SCMP_CMP(restricted[i].argument, SCMP_CMP_MASKED_EQ, restricted[i].flag, 0));
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}

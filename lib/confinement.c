#include "lib/confinement.h"

#include "lib/call_filter.h"
#include "lib/privilege.h"
#include "lib/sanitizer.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* As from a kernel that lacks the call: a newer C library then falls back on an older one. */
#define ABSENT SCMP_ACT_ERRNO(ENOSYS)

#define NEW_NAMESPACES                                                                                                 \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET)

/* clang-format off */

/* An event loop over the descriptors that a process has, and what the C library and OpenSSL need beside it. */
static const struct call_rule serving[] = {
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(accept4), SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg),
      SCMP_SYS(getsockopt), SCMP_SYS(setsockopt), SCMP_SYS(shutdown), SCMP_SYS(close), SCMP_SYS(lseek)) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_pwait2),
      SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time), SCMP_SYS(restart_syscall)) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(futex),
      SCMP_SYS(getrandom), SCMP_SYS(getpid), SCMP_SYS(sysinfo), SCMP_SYS(rt_sigprocmask), SCMP_SYS(exit_group)) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(mmap)), ARGUMENT_LACKS(2, PROT_EXEC) },
    /* With that flag a send is also a connect. */
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(sendto)), ARGUMENT_LACKS(3, MSG_FASTOPEN) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(sendmsg)), ARGUMENT_LACKS(2, MSG_FASTOPEN) },
    { 0 },
};

/* Libraries look for optional files, such as the time zone, and do without. */
static const struct call_rule no_files[] = {
    { SCMP_ACT_ERRNO(ENOENT), CALLS(SCMP_SYS(openat), SCMP_SYS(newfstatat), SCMP_SYS(fstat), SCMP_SYS(statx)) },
    { 0 },
};

/* Threads, files and sockets of its own. The flags of clone3() are beyond a filter's sight, so it is left out. */
static const struct call_rule running[] = {
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(clone)), ARGUMENT_BITS(0, CLONE_THREAD | NEW_NAMESPACES, CLONE_THREAD) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(exit), SCMP_SYS(gettid), SCMP_SYS(set_robust_list), SCMP_SYS(rseq),
      SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity), SCMP_SYS(getcpu), SCMP_SYS(prctl), SCMP_SYS(prlimit64),
      SCMP_SYS(getrlimit), SCMP_SYS(getrusage), SCMP_SYS(uname), SCMP_SYS(getppid), SCMP_SYS(getuid), SCMP_SYS(geteuid),
      SCMP_SYS(getgid), SCMP_SYS(getegid)) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigreturn), SCMP_SYS(rt_sigtimedwait),
      SCMP_SYS(sigaltstack), SCMP_SYS(kill), SCMP_SYS(tgkill)) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(select), SCMP_SYS(pselect6),
      SCMP_SYS(epoll_create1), SCMP_SYS(eventfd2), SCMP_SYS(signalfd4), SCMP_SYS(pipe), SCMP_SYS(pipe2),
      SCMP_SYS(nanosleep), SCMP_SYS(clock_nanosleep), SCMP_SYS(clock_getres), SCMP_SYS(timer_create),
      SCMP_SYS(timer_settime), SCMP_SYS(timer_delete), SCMP_SYS(timerfd_create), SCMP_SYS(timerfd_settime)) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(open), SCMP_SYS(openat), SCMP_SYS(stat), SCMP_SYS(lstat), SCMP_SYS(fstat),
      SCMP_SYS(newfstatat), SCMP_SYS(statx), SCMP_SYS(statfs), SCMP_SYS(fstatfs), SCMP_SYS(access), SCMP_SYS(faccessat),
      SCMP_SYS(faccessat2), SCMP_SYS(readlink), SCMP_SYS(readlinkat), SCMP_SYS(getdents64), SCMP_SYS(getcwd)) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(readv), SCMP_SYS(writev), SCMP_SYS(pread64), SCMP_SYS(pwrite64),
      SCMP_SYS(sendfile), SCMP_SYS(fcntl), SCMP_SYS(ioctl), SCMP_SYS(dup), SCMP_SYS(dup2), SCMP_SYS(dup3),
      SCMP_SYS(memfd_create), SCMP_SYS(ftruncate)) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(socketpair), SCMP_SYS(bind), SCMP_SYS(listen), SCMP_SYS(accept), SCMP_SYS(connect),
      SCMP_SYS(getsockname), SCMP_SYS(getpeername), SCMP_SYS(sendmmsg), SCMP_SYS(recvmmsg)) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(socket)), ARGUMENT_IS(0, AF_UNIX) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(socket)), ARGUMENT_IS(0, AF_INET) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(socket)), ARGUMENT_IS(0, AF_INET6) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(socket)), ARGUMENT_IS(0, AF_NETLINK) },
    /* Libraries load modules, but no page is both written and run. */
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(mmap)), ARGUMENT_LACKS(2, PROT_WRITE) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(mprotect)), ARGUMENT_LACKS(2, PROT_EXEC) },
    { 0 },
};

static const struct call_rule storing[] = {
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(mkdir), SCMP_SYS(mkdirat), SCMP_SYS(rmdir), SCMP_SYS(rename), SCMP_SYS(renameat),
      SCMP_SYS(renameat2), SCMP_SYS(unlink), SCMP_SYS(unlinkat), SCMP_SYS(fchmod), SCMP_SYS(fchmodat), SCMP_SYS(fchown),
      SCMP_SYS(umask), SCMP_SYS(fsync), SCMP_SYS(fdatasync), SCMP_SYS(fallocate), SCMP_SYS(flock)) },
    { 0 },
};

/* To become another program, and for that program's loader and runtime. */
static const struct call_rule executing[] = {
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(execve), SCMP_SYS(arch_prctl), SCMP_SYS(set_tid_address), SCMP_SYS(mincore),
      SCMP_SYS(setrlimit)) },
    { 0 },
};

/* To enter a sandbox's network, and to start a proxy there that confines itself. */
static const struct call_rule starting_proxies[] = {
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(setns)), ARGUMENT_IS(1, CLONE_NEWNET) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(clone)), ARGUMENT_LACKS(0, NEW_NAMESPACES) },
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(wait4), SCMP_SYS(close_range), SCMP_SYS(setgroups), SCMP_SYS(setresgid),
      SCMP_SYS(setresuid), SCMP_SYS(capget), SCMP_SYS(capset), SCMP_SYS(seccomp)) },
    { 0 },
};

/* QEMU and Firecracker inherit the worker's filter and the supervisor's, and their calls differ from one release to
 * the next. So these two name what no VMM needs, and each VMM adds a filter of its own. */
static const struct call_rule no_kernel_control[] = {
    { ABSENT, CALLS(SCMP_SYS(init_module), SCMP_SYS(finit_module), SCMP_SYS(delete_module), SCMP_SYS(kexec_load),
      SCMP_SYS(kexec_file_load), SCMP_SYS(reboot), SCMP_SYS(swapon), SCMP_SYS(swapoff), SCMP_SYS(acct),
      SCMP_SYS(syslog), SCMP_SYS(iopl), SCMP_SYS(ioperm), SCMP_SYS(vhangup), SCMP_SYS(quotactl)) },
    { ABSENT, CALLS(SCMP_SYS(settimeofday), SCMP_SYS(clock_settime), SCMP_SYS(clock_adjtime), SCMP_SYS(adjtimex),
      SCMP_SYS(sethostname), SCMP_SYS(setdomainname)) },
    { ABSENT, CALLS(SCMP_SYS(bpf), SCMP_SYS(perf_event_open), SCMP_SYS(io_uring_setup), SCMP_SYS(add_key),
      SCMP_SYS(request_key), SCMP_SYS(keyctl), SCMP_SYS(fanotify_init), SCMP_SYS(open_by_handle_at),
      SCMP_SYS(process_vm_writev), SCMP_SYS(pidfd_getfd), SCMP_SYS(modify_ldt), SCMP_SYS(uselib)) },
#if !IS_SANITIZED
    { ABSENT, CALLS(SCMP_SYS(ptrace), SCMP_SYS(personality)) },
#endif
    { 0 },
};

/* LeakSanitizer traces the threads from a process of its own, and ThreadSanitizer runs the program again. */
static const struct call_rule sanitizing[] = {
    { SCMP_ACT_ALLOW, CALLS(SCMP_SYS(clone), SCMP_SYS(wait4), SCMP_SYS(ptrace), SCMP_SYS(personality),
      SCMP_SYS(getdents), SCMP_SYS(mmap), SCMP_SYS(mprotect)) },
    { 0 },
};

static const struct call_rule nothing[] = { { 0 } };

/* clang-format on */

#define LISTS(...)                                                                                                     \
    (const struct call_rule *const[])                                                                                  \
    {                                                                                                                  \
        __VA_ARGS__, NULL                                                                                              \
    }
#define THREADED serving, running, IS_SANITIZED ? sanitizing : nothing

enum {
    /* To enter namespaces, write their rules and listen on their port 53; to run its own executable, whoever owns
     * that; and to end the other two parts. */
    GATEWAY_CAPABILITIES = CAPABILITIES_TO_DROP | CAPABILITY(SYS_ADMIN) | CAPABILITY(NET_ADMIN) |
                           CAPABILITY(NET_BIND_SERVICE) | CAPABILITY(DAC_OVERRIDE) | CAPABILITY(KILL),
    /* To make namespaces, taps, mounts and subvolumes; to give a VMM files and devices, and to handle them afterwards;
     * to read its memory, and to end it. Firecracker's jailer needs no others. */
    WORKER_CAPABILITIES = CAPABILITIES_TO_DROP | CAPABILITY(SYS_ADMIN) | CAPABILITY(NET_ADMIN) | CAPABILITY(CHOWN) |
                          CAPABILITY(MKNOD) | CAPABILITY(FOWNER) | CAPABILITY(DAC_OVERRIDE) | CAPABILITY(SYS_PTRACE) |
                          CAPABILITY(KILL),
};

/* A process can pass on only what it has, so each row holds those of the processes that it starts. */
static const struct {
    uint64_t capabilities;
    uint32_t otherwise;
    const struct call_rule *const *lists;
} kinds[] = {
    [CONFINE_SUPERVISOR] = { WORKER_CAPABILITIES | GATEWAY_CAPABILITIES, SCMP_ACT_ALLOW, LISTS(no_kernel_control) },
    [CONFINE_WORKER] = { WORKER_CAPABILITIES, SCMP_ACT_ALLOW, LISTS(no_kernel_control) },
    [CONFINE_GATEWAY_ROOT] = { GATEWAY_CAPABILITIES, ABSENT, LISTS(THREADED, executing, starting_proxies) },
    [CONFINE_STATELESS] = { 0, ABSENT, LISTS(THREADED) },
    [CONFINE_BROKER] = { 0, ABSENT, LISTS(THREADED, storing) },
    [CONFINE_BUS] = { 0, ABSENT, LISTS(serving, running, storing, executing) },
    /* It reads what a guest sends, so any other call is taken for an attack. */
    [CONFINE_PROXY] = { 0, SCMP_ACT_KILL_PROCESS, IS_SANITIZED ? LISTS(THREADED) : LISTS(serving, no_files) },
};

int confinement_drop(enum confinement kind, uid_t user, gid_t group)
{
    int r = privilege_hide_memory();
    return r < 0 ? r : privilege_drop((struct privilege){ user, group, kinds[kind].capabilities });
}

int confinement_filter(enum confinement kind)
{
    return call_filter_install(kinds[kind].otherwise, kinds[kind].lists);
}

int confinement_enter(enum confinement kind, uid_t user, gid_t group, struct error *err)
{
    int r = confinement_drop(kind, user, group);
    if (r < 0 && user != 0)
        return error_errno(err, r, "cannot become user %u", user);
    if (r < 0)
        return error_errno(err, r, "cannot give up privileges");
    r = confinement_filter(kind);
    return r < 0 ? error_errno(err, r, "cannot install a seccomp filter") : 0;
}

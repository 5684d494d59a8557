#include "lib/privilege.h"

#include "lib/fs.h"
#include "lib/sanitizer.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static int bounding_set_limit(uint64_t kept)
{
    /* The kernel may know of more capabilities than the headers do. */
    for (unsigned long number = 0; number < 64 && prctl(PR_CAPBSET_READ, number) >= 0; number++)
        if (!(kept >> number & 1) && prctl(PR_CAPBSET_DROP, number) < 0)
            return errno == EPERM ? 0 : -errno;
    return 0;
}

/* The C library's wrappers would wait for the parent's other threads, which a child does not have. */
static int user_become(uid_t user, gid_t group)
{
    if (user == 0 || getuid() == user)
        return 0;
    /* The change would set this to the host's fs.suid_dumpable. */
    unsigned long is_dumpable = prctl(PR_GET_DUMPABLE) == 1;
    if (syscall(SYS_setgroups, 0, NULL) < 0 || syscall(SYS_setresgid, group, group, group) < 0 ||
        syscall(SYS_setresuid, user, user, user) < 0 || prctl(PR_SET_DUMPABLE, is_dumpable) < 0)
        return -errno;
    return 0;
}

/* An empty inheritable set empties the ambient one too. */
static int held_limit(uint64_t kept)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3] = { 0 };
    if (syscall(SYS_capget, &header, words) < 0)
        return -errno;
    for (unsigned i = 0; i < _LINUX_CAPABILITY_U32S_3; i++) {
        uint32_t word = words[i].permitted & (uint32_t)(kept >> 32 * i);
        words[i] = (struct __user_cap_data_struct){ .effective = word, .permitted = word };
    }
    return syscall(SYS_capset, &header, words) < 0 ? -errno : 0;
}

int privilege_drop(struct privilege kept)
{
    int r = bounding_set_limit(kept.capabilities);
    if (r == 0)
        r = user_become(kept.user, kept.group);
    if (r == 0)
        r = held_limit(kept.capabilities);
    if (r == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        r = -errno;
    return r;
}

int privilege_hide_memory(void)
{
    /* A program that is run is dumpable again, and the limit does not bind a dump that is piped to a collector. The
     * filter does, wherever /proc lets it be set. */
    (void)fs_write_existing("/proc/self/coredump_filter", "0");
    /* LeakSanitizer stops the threads by tracing them. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) < 0 || prctl(PR_SET_DUMPABLE, IS_SANITIZED) < 0)
        return -errno;
    return 0;
}

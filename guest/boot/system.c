#include "guest/boot/boot.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/guest_link.h"
#include "lib/log.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#define MS_PLAIN (MS_NOSUID | MS_NODEV)
#define MS_INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)
#define MISC_MAJOR 10
#define BALLOON_MODULE "/lib/modules/*/kernel/drivers/virtio/virtio_balloon.ko.xz"
/* From linux/module.h, which lacks it before 5.17. */
#define MODULE_IS_COMPRESSED 4

static const struct mount_point {
    const char *source;
    const char *path;
    const char *type;
    unsigned long flags;
    const char *options;
    bool is_optional;
} mount_points[] = {
    { "proc", "/proc", "proc", MS_INERT },
    { "sysfs", "/sys", "sysfs", MS_INERT },
    { "devtmpfs", "/dev", "devtmpfs", MS_NOSUID },
    { "devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666" },
    { "tmpfs", "/dev/shm", "tmpfs", MS_PLAIN, "mode=1777" },
    { "mqueue", "/dev/mqueue", "mqueue", MS_INERT, .is_optional = true },
    { "tmpfs", "/run", "tmpfs", MS_PLAIN, "mode=755,size=10%" },
    { "tmpfs", "/run/lock", "tmpfs", MS_INERT, "mode=1777,size=1m" },
    /* The option counts a refused fork against the command that tried it, whichever limit refused it. */
    { "cgroup2", "/sys/fs/cgroup", "cgroup2", MS_INERT, "pids_localevents" },
    { GUEST_MODULES_DEVICE, "/lib/modules", "ext4", MS_RDONLY | MS_PLAIN, .is_optional = true },
};

static const struct {
    const char *path;
    const char *target;
} links[] = {
    { "/dev/fd", "/proc/self/fd" },
    { "/dev/stdin", "/proc/self/fd/0" },
    { "/dev/stdout", "/proc/self/fd/1" },
    { "/dev/stderr", "/proc/self/fd/2" },
};

/* Opening one of these loads its module. */
static const struct {
    const char *path;
    unsigned minor;
    mode_t mode;
} lazy_devices[] = {
    { "/dev/fuse", 229, 0666 },
    { "/dev/net/tun", 200, 0666 },
    { "/dev/loop-control", 237, 0600 },
};

static const struct {
    const char *path;
    const char *value;
} parameters[] = {
    { "/proc/sys/net/ipv4/ping_group_range", "0 2147483647" },
    { "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0" },
    { "/proc/sys/fs/inotify/max_user_instances", "1024" },
    { "/proc/sys/fs/inotify/max_user_watches", "262144" },
    /* A VM that is killed loses seconds of writes, not half a minute. */
    { "/proc/sys/vm/dirty_expire_centisecs", "500" },
    /* Or kcompactd looks twice a second, which is most of what wakes an idle guest. It still compacts on demand. */
    { "/proc/sys/vm/compaction_proactiveness", "0" },
    /* The console is slow, and the kernel stands still while it prints. */
    { "/proc/sys/vm/oom_dump_tasks", "0" },
};

/* Commands inherit these. */
static const struct {
    __rlimit_resource_t resource;
    struct rlimit limit;
} resource_limits[] = {
    { RLIMIT_NOFILE, { 65536, 1048576 } },
    /* Cgroups limit processes. A limit for each user would let one command keep the next from starting. */
    { RLIMIT_NPROC, { RLIM_INFINITY, RLIM_INFINITY } },
};

static int mount_all(struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(mount_points); i++) {
        const struct mount_point *point = &mount_points[i];
        (void)fs_make_directories(point->path, 0755);
        if (mount(point->source, point->path, point->type, point->flags, point->options) == 0)
            continue;
        if (!point->is_optional)
            return error_errno(err, -errno, "cannot mount %s", point->path);
        log_warn("cannot mount %s: %s", point->path, strerror(errno));
    }
    return 0;
}

static void fill_dev(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        if (symlink(links[i].target, links[i].path) < 0)
            log_warn("cannot make %s: %s", links[i].path, strerror(errno));
    (void)mkdir("/dev/net", 0755);
    for (size_t i = 0; i < ARRAY_SIZE(lazy_devices); i++) {
        (void)mknod(lazy_devices[i].path, S_IFCHR, makedev(MISC_MAJOR, lazy_devices[i].minor));
        (void)chmod(lazy_devices[i].path, lazy_devices[i].mode);
    }
}

/* With it the kernel tells the VMM which memory it has freed. An image need not have modprobe. */
static void load_balloon(void)
{
    CLEANUP(globfree) glob_t found = { 0 };
    if (glob(BALLOON_MODULE, 0, NULL, &found) != 0)
        return;
    CLEANUP(closep) int fd = open(found.gl_pathv[0], O_RDONLY | O_CLOEXEC);
    if (fd < 0 || syscall(SYS_finit_module, fd, "", MODULE_IS_COMPRESSED) < 0)
        log_warn("cannot load %s: %s", found.gl_pathv[0], strerror(errno));
}

int boot_system(struct error *err)
{
    int r = mount_all(err);
    if (r < 0)
        return r;
    fill_dev();
    load_balloon();
    for (size_t i = 0; i < ARRAY_SIZE(parameters); i++) {
        r = fs_write_existing(parameters[i].path, parameters[i].value);
        if (r < 0)
            log_warn("cannot set %s: %s", parameters[i].path, strerror(-r));
    }
    for (size_t i = 0; i < ARRAY_SIZE(resource_limits); i++)
        if (setrlimit(resource_limits[i].resource, &resource_limits[i].limit) < 0)
            return error_errno(err, -errno, "cannot set a resource limit");
    return 0;
}

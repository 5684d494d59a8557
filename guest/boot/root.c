#include "guest/boot/boot.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/guest_link.h"
#include "lib/log.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* From linux/ext4.h, which Debian 12's headers lack. */
#define EXT4_IOC_RESIZE_FS _IOW('f', 16, uint64_t)
#define NEW_ROOT "/disk"

static void load_modules(void)
{
    CLEANUP(globfree) glob_t modules = { 0 };
    if (glob(GUEST_BOOT_MODULES_DIR "/*", 0, NULL, &modules) != 0)
        return;
    for (size_t i = 0; i < modules.gl_pathc; i++) {
        CLEANUP(closep) int fd = open(modules.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0 || (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST && errno != ENODEV))
            log_warn("cannot load %s: %s", modules.gl_pathv[i], strerror(errno));
    }
    /* The initramfs stays in memory, under the new root. */
    (void)fs_remove_tree(GUEST_BOOT_MODULES_DIR);
}

/* Without a console the kernel opens none of the three, and a pipe or the link would get their numbers. */
static void fill_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    closep(&fd);
}

static int grow_root(void)
{
    CLEANUP(closep) int device = open(GUEST_ROOT_DEVICE, O_RDONLY | O_CLOEXEC);
    CLEANUP(closep) int root = open(NEW_ROOT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint64_t size_bytes = 0;
    struct stat status;
    if (device < 0 || root < 0 || ioctl(device, BLKGETSIZE64, &size_bytes) < 0 || fstat(root, &status) < 0)
        return -errno;
    uint64_t blocks = size_bytes / (uint64_t)status.st_blksize;
    return ioctl(root, EXT4_IOC_RESIZE_FS, &blocks) < 0 ? -errno : 0;
}

int boot_devices(struct error *err)
{
    (void)mkdir("/dev", 0755);
    if (mount("devtmpfs", "/dev", "devtmpfs", 0, NULL) < 0)
        return error_errno(err, -errno, "cannot mount /dev");
    fill_standard_descriptors();
    load_modules();
    return 0;
}

int boot_root(struct error *err)
{
    if (mkdir(NEW_ROOT, 0755) < 0 || mount(GUEST_ROOT_DEVICE, NEW_ROOT, "ext4", MS_NOATIME, NULL) < 0)
        return error_errno(err, -errno, "cannot mount the disk " GUEST_ROOT_DEVICE);
    int r = grow_root();
    if (r < 0)
        log_warn("cannot grow the root file system: %s", strerror(-r));
    /* Zeroing the new inode tables would fill the sparse disk, whose holes read as zeros anyway. The option comes
     * only now, because with it the resize would zero them all at once. */
    if (mount(NULL, NEW_ROOT, NULL, MS_REMOUNT | MS_NOATIME, "noinit_itable") < 0)
        log_warn("cannot remount the root file system: %s", strerror(errno));

    if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 || chdir("/") < 0)
        return error_errno(err, -errno, "cannot switch to the disk");
    return 0;
}

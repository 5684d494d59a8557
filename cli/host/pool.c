#include "cli/host/pool.h"

#include "cli/host/mounts.h"
#include "cli/host/subprocess.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <linux/loop.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define IMAGE "state/pool.img"
#define POOL "state/pool"

/* Discards give a deleted sandbox's space back to the file system that holds the image. */
#define IMAGE_MOUNT_OPTIONS "discard=async,metadata_ratio=8"

/* Once data has taken all unallocated space, metadata cannot grow, and the pool stays "full" even after deletions.
 * The ratio above sets metadata aside in time. A pool too small for that keeps both kinds in the same block groups. */
#define MIXED_BELOW_MIB 8192

#define ATTACH_TRIES 100
#define RELEASE_TIMEOUT_MS 60000
#define RELEASE_RETRY_MS 20

struct loop_device {
    char path[32];
};

struct pool_plan pool_plan_for(const struct site *site)
{
    struct path path = site_path(site, "state");
    struct statfs fs = { 0 };
    char *nearest = path.text;
    while (statfs(nearest, &fs) < 0 && strcmp(nearest, "/") != 0)
        nearest = dirname(nearest);

    bool has_image = access(site_path(site, IMAGE).text, F_OK) == 0;
    return (struct pool_plan){
        .needs_image = has_image || fs.f_type != BTRFS_SUPER_MAGIC,
        .has_image = has_image,
        .free_mib = fs.f_bavail * (uint64_t)fs.f_bsize >> 20,
    };
}

static int image_format(const char *path, uint64_t size_mib, struct error *err)
{
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, (off_t)(size_mib << 20)) < 0)
        return error_errno(err, -errno, "cannot make %s", path);
    const char *layout = size_mib < MIXED_BELOW_MIB ? "--mixed" : "--metadata=single";
    const char *argv[] = { "mkfs.btrfs", "--quiet", "--nodiscard", layout, path, NULL };
    return subprocess_run(argv, NULL, err);
}

static int image_make(const struct site *site, uint64_t size_mib, struct error *err)
{
    struct path draft = site_path(site, IMAGE ".new");
    int r = image_format(draft.text, size_mib, err);
    if (r == 0 && rename(draft.text, site_path(site, IMAGE).text) < 0)
        r = error_errno(err, -errno, "cannot rename %s", draft.text);
    if (r < 0)
        (void)unlink(draft.text);
    return r;
}

/* By inode, since the same path may be another file in another container. */
static bool loop_find(const char *image, struct loop_device *out)
{
    struct stat file;
    CLEANUP(globfree) glob_t attached = { 0 };
    if (stat(image, &file) < 0 || glob("/sys/block/loop*/loop", GLOB_NOSORT, NULL, &attached) != 0)
        return false;

    for (size_t i = 0; i < attached.gl_pathc; i++) {
        (void)text_format(out->path, sizeof out->path, "/dev/%s", basename(dirname(attached.gl_pathv[i])));
        CLEANUP(closep) int device = open(out->path, O_RDONLY | O_CLOEXEC);
        struct loop_info64 info;
        if (device >= 0 && ioctl(device, LOOP_GET_STATUS64, &info) == 0 && info.lo_device == file.st_dev &&
            info.lo_inode == file.st_ino)
            return true;
    }
    return false;
}

/* Returns the open device, which detaches by itself once it is neither open nor mounted. */
static int loop_attach(const char *image, struct loop_device *out)
{
    CLEANUP(closep) int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return -errno;
    CLEANUP(closep) int file = open(image, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return -errno;

    /* Direct I/O keeps the pool's pages from being cached twice. The kernel drops the flag where it cannot work. */
    struct loop_config config = {
        .fd = (uint32_t)file,
        .block_size = 4096,
        .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO,
    };
    for (int i = 0; i < ATTACH_TRIES; i++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            return -errno;
        (void)text_format(out->path, sizeof out->path, "/dev/loop%d", number);
        CLEANUP(closep) int device = open(out->path, O_RDWR | O_CLOEXEC);
        if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0)
            return take_fd(&device);
        if (errno != EBUSY)
            return -errno;
    }
    return -EBUSY;
}

static int image_mount(const struct site *site, const char *target, struct error *err)
{
    struct path image = site_path(site, IMAGE);
    struct loop_device device;
    CLEANUP(closep) int held = -1;

    /* Two devices on one image would corrupt it, so one that is still in use elsewhere is shared. */
    if (!loop_find(image.text, &device)) {
        held = loop_attach(image.text, &device);
        if (held < 0)
            return error_errno(err, held, "cannot put %s on a loop device", image.text);
    }
    int r = mounts_add(device.path, target, "btrfs", MS_NOATIME | MS_NOSUID, IMAGE_MOUNT_OPTIONS, err);
    return r < 0 ? error_wrap(err, r, "%s", image.text) : 0;
}

static int directory_mount(const struct site *site, const char *target, struct error *err)
{
    struct path source = site_path(site, POOL);
    int r = fs_make_directories(source.text, 0700);
    return r < 0 ? error_errno(err, r, "cannot make %s", source.text) : mounts_bind(source.text, target, err);
}

int pool_mount(const struct site *site, uint64_t size_mib, struct error *err)
{
    struct path target = site_run_path(site, POOL);
    if (mounts_include(target.text))
        return 0;

    struct pool_plan plan = pool_plan_for(site);
    int r = 0;
    if (plan.needs_image && !plan.has_image)
        r = image_make(site, size_mib ? size_mib : plan.free_mib / 10 * 9, err);
    if (r == 0)
        r = plan.needs_image ? image_mount(site, target.text, err) : directory_mount(site, target.text, err);
    if (r == 0 && chmod(target.text, 0711) < 0)
        r = error_errno(err, -errno, "cannot protect %s", target.text);
    return r;
}

int pool_await_release(const struct site *site, struct error *err)
{
    struct path image = site_path(site, IMAGE);
    struct deadline deadline = deadline_in(RELEASE_TIMEOUT_MS);
    struct loop_device device;
    while (loop_find(image.text, &device)) {
        if (deadline_passed(deadline))
            return error_set(err, -EBUSY, "%s stays on %s until some other process stops using the pool", image.text,
                             device.path);
        deadline_sleep(deadline_in(RELEASE_RETRY_MS));
    }
    return 0;
}

#include "cli/host/mounts.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>

bool mounts_include(const char *path)
{
    struct statx status;
    return statx(AT_FDCWD, path, 0, 0, &status) == 0 && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int mounts_add(const char *source, const char *target, const char *type, unsigned long flags, const char *options,
               struct error *err)
{
    if (mounts_include(target))
        return 0;
    int r = fs_make_directories(target, 0755);
    if (r == 0 && mount(source, target, type, flags, options) < 0)
        r = -errno;
    return r < 0 ? error_errno(err, r, "cannot mount %s on %s", source, target) : 0;
}

int mounts_bind(const char *source, const char *target, struct error *err)
{
    return mounts_add(source, target, NULL, MS_BIND, NULL, err);
}

FILE *mounts_open(void)
{
    return fopen("/proc/self/mounts", "re");
}

/* The newest one, which no other can hide. Returns 1, or 0 if there is none. */
static int find_last_under(const char *dir, char *out, size_t size)
{
    CLEANUP(fclosep) FILE *table = mounts_open();
    if (!table)
        return -errno;

    int found = 0;
    for (const struct mntent *entry; (entry = getmntent(table));) {
        const char *rest = text_after(entry->mnt_dir, dir);
        if (rest && (rest[0] == '/' || rest[0] == '\0') && text_copy(out, size, entry->mnt_dir) == 0)
            found = 1;
    }
    return found;
}

int mounts_remove_under(const char *dir, struct error *err)
{
    char path[PATH_MAX];
    int r;
    while ((r = find_last_under(dir, path, sizeof path)) > 0)
        if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
            return error_errno(err, -errno, "cannot unmount %s", path);
    return r < 0 ? error_errno(err, r, "cannot list the mounts") : 0;
}

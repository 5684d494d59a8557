#include "services/vmm-worker/storage/file.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

static int copy_range(int from, int to, off_t start, off_t end)
{
    if (lseek(to, start, SEEK_SET) < 0)
        return -errno;
    while (start < end) {
        ssize_t sent = sendfile(to, from, &start, (size_t)(end - start));
        if (sent <= 0)
            return sent < 0 ? -errno : -EIO;
    }
    return 0;
}

static int copy_sparse(int from, int to)
{
    off_t size = lseek(from, 0, SEEK_END);
    if (size < 0 || ftruncate(to, size) < 0)
        return -errno;

    for (off_t start, end = 0; (start = lseek(from, end, SEEK_DATA)) >= 0;) {
        end = lseek(from, start, SEEK_HOLE);
        int r = end < 0 ? -errno : copy_range(from, to, start, end);
        if (r < 0)
            return r;
    }
    return errno == ENXIO ? 0 : -errno;
}

int file_import(const char *source, const char *directory, const char *name, bool will_be_written, struct error *err)
{
    CLEANUP(closep) int from = open(source, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return error_errno(err, -errno, "cannot read %s (`make setup` builds it)", source);

    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", directory, name);
    CLEANUP(closep) int to = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    int flags = FS_NOCOW_FL;
    if (to < 0 || fchmod(to, 0644) < 0 || (will_be_written && ioctl(to, FS_IOC_SETFLAGS, &flags) < 0))
        return error_errno(err, -errno, "cannot make %s", path);

    /* A clone needs both on one btrfs, and equal in their copy-on-write flag. */
    int r = ioctl(to, FICLONE, from) == 0 ? 0 : copy_sparse(from, to);
    return r < 0 ? error_errno(err, r, "cannot copy %s into the storage pool", source) : 0;
}

int disk_grow(const char *path, unsigned size_mib, struct error *err)
{
    struct stat status;
    off_t size = (off_t)size_mib << 20;
    if (stat(path, &status) < 0)
        return error_errno(err, -errno, "cannot find the disk %s", path);
    if (status.st_size > size)
        return error_refuse(err, ERROR_INVALID, "disk_mib is %u, but the disk has %lld MiB and cannot shrink", size_mib,
                            (long long)(status.st_size >> 20));
    if (status.st_size < size && truncate(path, size) < 0)
        return error_errno(err, -errno, "cannot grow the disk %s", path);
    return 0;
}

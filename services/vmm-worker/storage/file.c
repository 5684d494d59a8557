#include "services/vmm-worker/storage/file.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <btrfsutil.h>
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/btrfs_tree.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define SEAL_ATTRIBUTE "user.berth.seal.1"
#define SEAL_SIZE 64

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

int file_create(int directory, const char *name, bool will_be_written)
{
    CLEANUP(closep) int fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    int flags = FS_NOCOW_FL;
    if (fd < 0 || fchmod(fd, 0644) < 0 || (will_be_written && ioctl(fd, FS_IOC_SETFLAGS, &flags) < 0))
        return -1;
    return take_fd(&fd);
}

int file_write_at(int fd, const uint8_t *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = pwrite(fd, bytes + done, size - done, (off_t)(offset + done));
        if (wrote < 0)
            return -errno;
        done += (size_t)wrote;
    }
    return 0;
}

int file_import(const char *source, const char *directory, const char *name, bool will_be_written, struct error *err)
{
    CLEANUP(closep) int from = open(source, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return error_errno(err, -errno, "cannot read %s (`make setup` builds it)", source);

    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", directory, name);
    CLEANUP(closep) int to = file_create(AT_FDCWD, path, will_be_written);
    if (to < 0)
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

int file_write(const char *path, const void *bytes, size_t size)
{
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    return fd < 0 || fchmod(fd, 0644) < 0 ? -errno : fd_write_all(fd, bytes, size, deadline_in(0));
}

static size_t describe_content(const struct stat *status, char out[SEAL_SIZE])
{
    text_format(out, SEAL_SIZE, "%lld %lld.%09ld", (long long)status->st_size, (long long)status->st_mtim.tv_sec,
                status->st_mtim.tv_nsec);
    return strlen(out);
}

int file_seal(const char *path, bool is_durable, struct error *err)
{
    struct stat status;
    char seal[SEAL_SIZE];
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 ||
        fsetxattr(fd, SEAL_ATTRIBUTE, seal, describe_content(&status, seal), 0) < 0 || (is_durable && fsync(fd) < 0))
        return error_errno(err, -errno, "cannot seal %s", path);
    return 0;
}

int file_check_seal(const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return errno == ENOENT ? error_refuse(err, ERROR_PRECONDITION, "its %s file is missing", basename(path))
                               : error_errno(err, -errno, "cannot look at %s", path);

    char seal[SEAL_SIZE] = "";
    char found[SEAL_SIZE];
    describe_content(&status, found);
    if (getxattr(path, SEAL_ATTRIBUTE, seal, sizeof seal - 1) > 0 && strcmp(seal, found) == 0)
        return 0;
    return error_refuse(err, ERROR_PRECONDITION, "its %s file is %s", basename(path),
                        status.st_size < strtoll(seal, NULL, 10) ? "truncated" : "corrupt: it was changed afterwards");
}

int directory_birth(const char *path, uint64_t *transaction, struct error *err)
{
    struct btrfs_util_subvolume_info info;
    if (btrfs_util_subvolume_info(path, 0, &info))
        return error_errno(err, -errno, "cannot look at %s", path);
    *transaction = info.otransid;
    return 0;
}

static uint64_t new_bytes_in(const struct btrfs_ioctl_search_header *header, const char *item, uint64_t transaction)
{
    struct btrfs_file_extent_item extent;
    if (header->len < sizeof extent)
        return 0;
    memcpy(&extent, item, sizeof extent);
    bool is_new =
        extent.type == BTRFS_FILE_EXTENT_REG && extent.disk_bytenr && le64toh(extent.generation) > transaction;
    return is_new ? le64toh(extent.num_bytes) : 0;
}

/* With min_transid the kernel passes over every part of the tree that is older. */
int file_count_new_bytes(const char *path, uint64_t transaction, uint64_t skip_bytes, uint64_t *out, struct error *err)
{
    struct stat status;
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, -errno, "cannot open %s", path);

    struct btrfs_ioctl_search_args search = { .key = { .min_objectid = status.st_ino,
                                                       .max_objectid = status.st_ino,
                                                       .min_type = BTRFS_EXTENT_DATA_KEY,
                                                       .max_type = BTRFS_EXTENT_DATA_KEY,
                                                       .max_offset = UINT64_MAX,
                                                       .min_transid = transaction + 1,
                                                       .max_transid = UINT64_MAX } };
    uint64_t total = 0;
    do {
        search.key.nr_items = UINT32_MAX;
        if (ioctl(fd, BTRFS_IOC_TREE_SEARCH, &search) < 0)
            return error_errno(err, -errno, "cannot list the extents of %s", path);
        const char *next = search.buf;
        for (uint32_t i = 0; i < search.key.nr_items; i++) {
            struct btrfs_ioctl_search_header header;
            memcpy(&header, next, sizeof header);
            uint64_t size = new_bytes_in(&header, next + sizeof header, transaction);
            total += header.offset + size > skip_bytes ? size : 0;
            next += sizeof header + header.len;
            search.key.min_offset = header.offset + 1;
        }
    } while (search.key.nr_items > 0);
    *out = total;
    return 0;
}

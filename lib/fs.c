#include "lib/fs.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#define READ_BYTES 16384
#define LOCAL_WRITE_MS 60000

int fs_read(const char *path, size_t max_bytes, char **out, size_t *size)
{
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;

    CLEANUP(buffer_clear) struct buffer content = { 0 };
    for (;;) {
        uint8_t *room = buffer_reserve(&content, READ_BYTES);
        if (!room)
            return -ENOMEM;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, READ_BYTES));
        if (got < 0)
            return -errno;
        if (got == 0) {
            *room = '\0';
            break;
        }
        buffer_commit(&content, (size_t)got);
        if (content.size > max_bytes)
            return -EFBIG;
    }
    if (size)
        *size = content.size;
    *out = (char *)TAKE(content.block);
    return 0;
}

int fs_write_existing(const char *path, const char *text)
{
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    ssize_t written = write(fd, text, strlen(text));
    if (written < 0)
        return -errno;
    return (size_t)written == strlen(text) ? 0 : -EIO;
}

static int sync_parent(const char *path)
{
    char copy[PATH_MAX];
    text_copy(copy, sizeof(copy), path);
    CLEANUP(closep) int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int fs_replace(const char *path, const void *bytes, size_t size, mode_t mode)
{
    char temporary[PATH_MAX];
    int r = text_format(temporary, sizeof(temporary), "%s.XXXXXX", path);
    if (r < 0)
        return r;
    CLEANUP(closep) int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return -errno;

    r = fd_write_all(fd, bytes, size, deadline_in(LOCAL_WRITE_MS));
    if (r == 0 && (fchmod(fd, mode) < 0 || fsync(fd) < 0 || rename(temporary, path) < 0))
        r = -errno;
    if (r < 0) {
        unlink(temporary);
        return r;
    }
    return sync_parent(path);
}

int fs_make_directories(const char *path, mode_t mode)
{
    char partial[PATH_MAX];
    int r = *path ? text_copy(partial, sizeof(partial), path) : -ENOENT;
    if (r < 0)
        return r;
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    struct stat status;
    if ((mkdir(path, mode) < 0 && errno != EEXIST) || stat(path, &status) < 0)
        return -errno;
    return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int fs_remove_tree(const char *path)
{
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT ? -errno : 0;
}

int fs_sibling_program(const char *name, char *out, size_t size)
{
    char self[PATH_MAX] = { 0 };
    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
        return -errno;
    return text_format(out, size, "%s/%s", dirname(self), name);
}

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

int fs_find_program(const char *name, char *out, size_t size)
{
    if (strchr(name, '/'))
        return is_program(name) ? text_copy(out, size, name) : -ENOENT;

    const char *path = getenv("PATH");
    CLEANUP(buffer_clear) struct buffer search = { 0 };
    if (buffer_printf(&search, "%s:/usr/local/sbin:/usr/sbin:/sbin", path ? path : "/usr/local/bin:/usr/bin:/bin") < 0)
        return -ENOMEM;
    char *rest = (char *)search.data;
    for (const char *directory; (directory = strsep(&rest, ":"));)
        if (*directory == '/' && text_format(out, size, "%s/%s", directory, name) == 0 && is_program(out))
            return 0;
    return -ENOENT;
}

int fd_write_all(int fd, const void *bytes, size_t size, struct deadline deadline)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const uint8_t *)bytes + done, size - done));
        if (written >= 0) {
            done += (size_t)written;
            continue;
        }
        int r = errno == EAGAIN ? deadline_poll(deadline, fd, POLLOUT) : -errno;
        if (r < 0)
            return r;
    }
    return 0;
}

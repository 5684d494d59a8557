#include "services/vmm-worker/host/console.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

void console_path(const struct slot *slot, char out[PATH_MAX])
{
    text_format(out, PATH_MAX, "%s/console/output", slot->dir);
}

int console_create(const struct slot *slot, struct error *err)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/console", slot->dir);
    if (mkdir(path, 0700) < 0 ||
        mount("berth-console", path, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "size=1m,mode=0700") < 0)
        return error_errno(err, -errno, "cannot mount a tmpfs at %s", path);

    console_path(slot, path);
    if (mknod(path, S_IFREG | 0600, 0) < 0)
        return error_errno(err, -errno, "cannot make %s", path);
    return 0;
}

/* Opens the file and finds where its last `size` bytes start. */
static int open_tail(const struct slot *slot, size_t size, off_t *start)
{
    char path[PATH_MAX];
    console_path(slot, path);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    off_t end = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    *start = end > (off_t)size ? end - (off_t)size : 0;
    return fd;
}

/* A hole leaves every offset as it was, so the writer needs to know nothing. */
void console_trim(const struct slot *slot)
{
    off_t start = 0;
    CLEANUP(closep) int fd = open_tail(slot, CONSOLE_KEPT_BYTES, &start);
    if (fd >= 0 && start > 0)
        (void)fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, start);
}

void console_read(const struct slot *slot, char *out, size_t size)
{
    off_t start = 0;
    CLEANUP(closep) int fd = open_tail(slot, size - 1, &start);
    ssize_t length = fd < 0 ? 0 : pread(fd, out, size - 1, start);

    size_t kept = 0;
    for (ssize_t i = 0; i < length; i++)
        if (out[i] != '\0' && out[i] != '\r')
            out[kept++] = out[i];
    out[kept] = '\0';
}

#include "guest/inspect/drive.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/klog.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define SYSLOG_ACTION_READ_CLEAR 4
#define LOG_BYTES (128 * 1024)

/* The rest of the last line that has the mark, of those that the kernel has logged since the last call; or NULL. */
static const char *take_log_line(const char *mark)
{
    static char log[LOG_BYTES];
    int size = klogctl(SYSLOG_ACTION_READ_CLEAR, log, sizeof(log) - 1);
    log[size > 0 ? size : 0] = '\0';
    char *line = NULL;
    for (char *found = log; (found = strstr(found, mark)); found++)
        line = found;
    return line ? strsep(&line, "\n") : NULL;
}

int drive_mount(unsigned number, struct drive *out, struct error *err)
{
    char device_path[16], root_path[16];
    (void)text_format(device_path, sizeof(device_path), "/dev/vd%c", 'a' + (int)number);
    (void)text_format(root_path, sizeof(root_path), "/drive%u", number);
    if (mkdir(root_path, 0700) < 0)
        return error_errno(err, -errno, "cannot make %s", root_path);

    /* The superblock may ask for a panic at the first error. */
    int r = mount(device_path, root_path, "ext4", MS_RDONLY | MS_NOEXEC | MS_NODEV | MS_NOSUID, "errors=continue");
    const char *cause = strerror(errno);
    const char *logged = take_log_line("EXT4-fs");
    if (r < 0)
        return error_set(err, -EUCLEAN, "its file system is damaged and cannot be mounted: %s", logged ?: cause);

    /* The host compares the drives next, so all that the journal has replayed must reach it. */
    CLEANUP(closep) int device = open(device_path, O_RDONLY | O_CLOEXEC);
    CLEANUP(closep) int root = open(root_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (device < 0 || root < 0 || fsync(device) < 0)
        return error_errno(err, -errno, "cannot open its file system");
    *out = (struct drive){ .is_mounted = true, .device = take_fd(&device), .root = take_fd(&root) };
    return 0;
}

int drives_check_sound(struct error *err)
{
    const char *logged = take_log_line("EXT4-fs error");
    return logged ? error_set(err, -EUCLEAN, "a file system is damaged: %s", logged) : 0;
}

int read_at(int fd, void *out, size_t size, uint64_t offset)
{
    ssize_t count = pread(fd, out, size, (off_t)offset);
    if (count < 0)
        return error_negative(-errno);
    return (size_t)count == size ? 0 : -EIO;
}

#include "cli/project/scratch.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <sys/mman.h>

#define PIECE_BYTES ((size_t)64 * 1024)

int scratch_make(struct scratch *scratch, struct error *err)
{
    /* Not /tmp, which is often in memory. */
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent == '/' ? parent : "/var/tmp";
    struct scratch made;
    int r = text_format(made.path, sizeof made.path, "%s/berth-XXXXXX", parent);
    if (r < 0 || !mkdtemp(made.path))
        return error_errno(err, r < 0 ? r : -errno, "cannot make a directory in %s", parent);
    *scratch = made;
    return 0;
}

void scratch_remove(struct scratch *scratch)
{
    if (*scratch->path)
        (void)fs_remove_tree(scratch->path);
    *scratch->path = '\0';
}

int scratch_file(const struct scratch *scratch, int *out, struct error *err)
{
    char path[PATH_MAX];
    (void)text_format(path, sizeof path, "%s/XXXXXX", scratch->path);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, -errno, "cannot write in %s", scratch->path);
    (void)unlink(path);
    *out = fd;
    return 0;
}

int scratch_bytes(const void *bytes, size_t size, int *out, struct error *err)
{
    CLEANUP(closep) int fd = memfd_create("berth", MFD_CLOEXEC);
    if (fd < 0 || (size > 0 && pwrite(fd, bytes, size, 0) != (ssize_t)size))
        return error_errno(err, -errno, "cannot make a file in memory");
    *out = take_fd(&fd);
    return 0;
}

int scratch_read(int fd, struct buffer *out, struct error *err)
{
    for (off_t offset = 0;;) {
        uint8_t *room = buffer_reserve(out, PIECE_BYTES);
        if (!room)
            return error_no_memory(err);
        ssize_t count = pread(fd, room, PIECE_BYTES, offset);
        if (count < 0)
            return error_errno(err, -errno, "cannot read a temporary file");
        if (count == 0) {
            *room = '\0';
            return 0;
        }
        buffer_commit(out, (size_t)count);
        offset += count;
    }
}

#include "services/vmm-worker/host/pagemap.h"

#include "lib/text.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int proc_open(pid_t pid, const char *name)
{
    char path[64];
    text_format(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

int proc_read(int fd, uint64_t offset, void *out, size_t size)
{
    ssize_t got = pread(fd, out, size, (off_t)offset);
    if (got < 0)
        return -errno;
    return (size_t)got == size ? 0 : -EIO;
}

int pagemap_read(int pagemap, uint64_t address, uint64_t *entries, size_t count)
{
    return proc_read(pagemap, address / PAGE_BYTES * sizeof *entries, entries, count * sizeof *entries);
}

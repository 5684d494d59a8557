#include "services/vmm-worker/driver/qemu_memory.h"

#include "lib/cleanup.h"
#include "services/vmm-worker/host/pagemap.h"

#include <fcntl.h>
#include <string.h>

#define BATCH_PAGES ((size_t)512)

struct copy {
    struct guest_memory memory;
    int pagemap;
    int source;
    int target;
    bool target_is_blank;
    uint8_t *pages;
};

static void copy_clear(struct copy *copy)
{
    closep(&copy->pagemap);
    closep(&copy->source);
    closep(&copy->target);
    free(copy->pages);
}

static bool page_is_private(uint64_t entry)
{
    return (entry & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED)) && !(entry & PAGE_IS_OF_FILE);
}

static bool page_is_zero(const uint8_t *page)
{
    return page[0] == 0 && memcmp(page, page + 1, PAGE_BYTES - 1) == 0;
}

static int write_exactly(int fd, const uint8_t *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = pwrite(fd, bytes + done, size - done, (off_t)(offset + done));
        if (wrote < 0)
            return -errno;
        done += (size_t)wrote;
    }
    return 0;
}

/* The next run of wanted pages at or after `*start`: its length, or 0. */
static size_t next_run(const bool *is_wanted, size_t count, size_t *start)
{
    while (*start < count && !is_wanted[*start])
        ++*start;
    size_t end = *start;
    while (end < count && is_wanted[end])
        end++;
    return end - *start;
}

static int copy_batch(const struct copy *copy, uint64_t offset, size_t count)
{
    uint64_t entries[BATCH_PAGES];
    bool is_wanted[BATCH_PAGES];
    uint64_t address = copy->memory.address + offset;
    int r = pagemap_read(copy->pagemap, address, entries, count);
    if (r < 0)
        return r;
    for (size_t i = 0; i < count; i++)
        is_wanted[i] = page_is_private(entries[i]);

    for (size_t at = 0, run; r == 0 && (run = next_run(is_wanted, count, &at)); at += run)
        r = proc_read(copy->source, address + at * PAGE_BYTES, copy->pages + at * PAGE_BYTES, run * PAGE_BYTES);

    for (size_t i = 0; r == 0 && copy->target_is_blank && i < count; i++)
        is_wanted[i] = is_wanted[i] && !page_is_zero(copy->pages + i * PAGE_BYTES);

    for (size_t at = 0, run; r == 0 && (run = next_run(is_wanted, count, &at)); at += run)
        r = write_exactly(copy->target, copy->pages + at * PAGE_BYTES, run * PAGE_BYTES, offset + at * PAGE_BYTES);
    return r;
}

int guest_memory_save(struct guest_memory memory, const char *path, struct deadline deadline, struct error *err)
{
    CLEANUP(copy_clear) struct copy copy = { memory, -1, -1, -1, .pages = malloc(BATCH_PAGES * PAGE_BYTES) };
    if (!copy.pages)
        return error_no_memory(err);
    copy.pagemap = proc_open(memory.pid, "pagemap");
    copy.source = proc_open(memory.pid, "mem");
    if (copy.pagemap < 0 || copy.source < 0)
        return error_errno(err, -errno, "cannot read the memory of process %d", memory.pid);

    copy.target_is_blank = access(path, F_OK) < 0;
    copy.target = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (copy.target < 0 || ftruncate(copy.target, (off_t)memory.size_bytes) < 0)
        return error_errno(err, -errno, "cannot write %s", path);

    for (uint64_t offset = 0; offset < memory.size_bytes; offset += BATCH_PAGES * PAGE_BYTES) {
        uint64_t left = (memory.size_bytes - offset) / PAGE_BYTES;
        int r =
            deadline_passed(deadline) ? -ETIMEDOUT : copy_batch(&copy, offset, left < BATCH_PAGES ? left : BATCH_PAGES);
        if (r < 0)
            return error_errno(err, r, "cannot save the guest's memory");
    }
    return 0;
}

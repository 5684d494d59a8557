#include "services/vmm-worker/driver/qemu_memory.h"

#include "lib/cleanup.h"
#include "services/vmm-worker/host/pagemap.h"
#include "services/vmm-worker/storage/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#define BATCH_PAGES ((size_t)256)
#define SCAN_PAGES ((size_t)2048)

struct copy {
    struct guest_memory memory;
    size_t page_count;
    int source;
    int target;
    int basis;       /* Has what the target starts with, and more of it in the page cache. */
    bool *is_wanted; /* For each page. */
    uint8_t *pages;  /* A batch of the guest's, */
    uint8_t *saved;  /* and of the file's. */
};

static void copy_clear(struct copy *copy)
{
    closep(&copy->source);
    closep(&copy->target);
    closep(&copy->basis);
    free(copy->is_wanted);
    free(copy->pages);
    free(copy->saved);
}

static bool page_is_private(uint64_t entry)
{
    return (entry & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED)) && !(entry & PAGE_IS_OF_FILE);
}

/* The next run of wanted pages at or after `*start`: its length, which is at most a batch, or 0. */
static size_t next_run(const bool *is_wanted, size_t count, size_t *start)
{
    const bool *first = memchr(is_wanted + *start, true, count - *start);
    if (!first)
        return 0;
    *start = (size_t)(first - is_wanted);
    size_t end = *start;
    while (end < count && end - *start < BATCH_PAGES && is_wanted[end])
        end++;
    return end - *start;
}

/* Private means written since the VM began, not since it was last saved. */
static int find_private_pages(const struct copy *copy)
{
    CLEANUP(closep) int pagemap = proc_open(copy->memory.pid, "pagemap");
    if (pagemap < 0)
        return -errno;
    for (size_t first = 0; first < copy->page_count; first += SCAN_PAGES) {
        uint64_t entries[SCAN_PAGES];
        size_t count = MIN(copy->page_count - first, SCAN_PAGES);
        int r = pagemap_read(pagemap, copy->memory.address + first * PAGE_BYTES, entries, count);
        if (r < 0)
            return r;
        for (size_t i = 0; i < count; i++)
            if (page_is_private(entries[i]))
                copy->is_wanted[first + i] = true;
    }
    return 0;
}

/* All at once and nothing more, rather than one wait for each run, with megabytes of read-ahead. */
static void prefetch_saved_pages(const struct copy *copy)
{
    (void)posix_fadvise(copy->basis, 0, 0, POSIX_FADV_RANDOM);
    for (size_t at = 0, run; (run = next_run(copy->is_wanted, copy->page_count, &at)); at += run)
        (void)posix_fadvise(copy->basis, (off_t)(at * PAGE_BYTES), (off_t)(run * PAGE_BYTES), POSIX_FADV_WILLNEED);
}

/* A page that the file already has stays shared with the image before, or a hole. */
static int copy_run(const struct copy *copy, size_t first, size_t count)
{
    uint64_t offset = first * PAGE_BYTES;
    int r = proc_read(copy->source, copy->memory.address + offset, copy->pages, count * PAGE_BYTES);
    if (r == 0)
        r = proc_read(copy->basis, offset, copy->saved, count * PAGE_BYTES);
    if (r < 0)
        return r;

    bool differs[BATCH_PAGES];
    for (size_t i = 0; i < count; i++)
        differs[i] = memcmp(copy->pages + i * PAGE_BYTES, copy->saved + i * PAGE_BYTES, PAGE_BYTES) != 0;
    for (size_t at = 0, run; r == 0 && (run = next_run(differs, count, &at)); at += run)
        r = file_write_at(copy->target, copy->pages + at * PAGE_BYTES, run * PAGE_BYTES, offset + at * PAGE_BYTES);
    return r;
}

int guest_memory_save(struct guest_memory memory, const char *path, const char *basis_path, struct deadline deadline,
                      struct error *err)
{
    CLEANUP(copy_clear) struct copy copy = { memory, memory.size_bytes / PAGE_BYTES, -1, -1, -1 };
    copy.is_wanted = calloc(copy.page_count, sizeof *copy.is_wanted);
    copy.pages = malloc(BATCH_PAGES * PAGE_BYTES);
    copy.saved = malloc(BATCH_PAGES * PAGE_BYTES);
    if (!copy.is_wanted || !copy.pages || !copy.saved)
        return error_no_memory(err);
    copy.source = proc_open(memory.pid, "mem");
    int r = copy.source < 0 ? -errno : find_private_pages(&copy);
    if (r < 0)
        return error_errno(err, r, "cannot read the memory of process %d", memory.pid);

    copy.target = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (copy.target < 0 || ftruncate(copy.target, (off_t)memory.size_bytes) < 0)
        return error_errno(err, -errno, "cannot write %s", path);
    copy.basis = open(basis_path, O_RDONLY | O_CLOEXEC);
    if (copy.basis < 0)
        return error_errno(err, -errno, "cannot read %s", basis_path);
    prefetch_saved_pages(&copy);

    for (size_t at = 0, run; r == 0 && (run = next_run(copy.is_wanted, copy.page_count, &at)); at += run)
        r = deadline_passed(deadline) ? -ETIMEDOUT : copy_run(&copy, at, run);
    return r < 0 ? error_errno(err, r, "cannot save the guest's memory") : 0;
}

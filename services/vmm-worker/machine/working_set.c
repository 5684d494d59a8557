#include "services/vmm-worker/machine/working_set.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/driver/driver.h"
#include "services/vmm-worker/host/pagemap.h"
#include "services/vmm-worker/storage/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

/* One byte for each block of the memory file, nonzero if it was touched. */
#define WORKING_SET_FILE "working-set"
#define WORKING_SET_MAX_BYTES ((size_t)16 << 20)

#define BLOCK_PAGES ((size_t)16)
#define BLOCK_BYTES (BLOCK_PAGES * PAGE_BYTES)
#define BATCH_PAGES ((size_t)2048)
#define PREFETCH_MAX_BYTES ((size_t)128 << 20)
#define REQUEST_MAX_BLOCKS 16 /* The kernel cuts a longer request short. */

struct mapping {
    uint64_t start, end, offset;
};

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH", from the kernel. */
static bool maps_memory_file(const char *line, struct mapping *out)
{
    const char *name = strrchr(line, '/');
    if (!name || strcmp(name, "/" IMAGE_MEMORY_FILE "\n") != 0)
        return false;
    char *next = NULL;
    out->start = strtoull(line, &next, 16);
    out->end = strtoull(next + 1, &next, 16);
    out->offset = strtoull(next + strlen(" rw-p "), NULL, 16);
    return true;
}

static void mark_touched(int pagemap, struct mapping mapping, uint8_t *blocks, size_t block_count)
{
    for (uint64_t done = 0; done < mapping.end - mapping.start; done += BATCH_PAGES * PAGE_BYTES) {
        uint64_t entries[BATCH_PAGES];
        uint64_t first = (mapping.offset + done) / PAGE_BYTES;
        size_t count = MIN((mapping.end - mapping.start - done) / PAGE_BYTES, BATCH_PAGES);
        if (first / BLOCK_PAGES >= block_count || pagemap_read(pagemap, mapping.start + done, entries, count) < 0)
            return;
        for (size_t i = 0; i < count && (first + i) / BLOCK_PAGES < block_count; i++)
            blocks[(first + i) / BLOCK_PAGES] |= (entries[i] & PAGE_IS_PRESENT) != 0;
    }
}

void working_set_record(pid_t vmm, unsigned memory_mib, const char *image_dir)
{
    size_t block_count = ((size_t)memory_mib << 20) / BLOCK_BYTES;
    CLEANUP(freep) uint8_t *blocks = calloc(block_count, 1);
    CLEANUP(closep) int pagemap = proc_open(vmm, "pagemap");
    char path[PATH_MAX];
    text_format(path, sizeof path, "/proc/%d/maps", vmm);
    CLEANUP(fclosep) FILE *maps = fopen(path, "re");
    if (!blocks || pagemap < 0 || !maps)
        return;

    CLEANUP(freep) char *line = NULL;
    struct mapping mapping;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;)
        if (maps_memory_file(line, &mapping))
            mark_touched(pagemap, mapping, blocks, block_count);

    text_format(path, sizeof path, "%s/" WORKING_SET_FILE, image_dir);
    (void)file_write(path, blocks, block_count);
}

static void prefetch(void *argument)
{
    CLEANUP(freep) char *image_dir = argument;
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/" IMAGE_MEMORY_FILE, image_dir);
    CLEANUP(closep) int memory = open(path, O_RDONLY | O_CLOEXEC);

    CLEANUP(freep) char *blocks = NULL;
    size_t count = 0;
    text_format(path, sizeof path, "%s/" WORKING_SET_FILE, image_dir);
    if (memory < 0 || fs_read(path, WORKING_SET_MAX_BYTES, &blocks, &count) < 0)
        return;

    size_t asked_bytes = 0;
    for (size_t at = 0, run; at < count && asked_bytes<PREFETCH_MAX_BYTES; at += run> 0 ? run : 1) {
        run = strnlen(&blocks[at], REQUEST_MAX_BLOCKS);
        if (run > 0)
            (void)posix_fadvise(memory, (off_t)(at * BLOCK_BYTES), (off_t)(run * BLOCK_BYTES), POSIX_FADV_WILLNEED);
        asked_bytes += run * BLOCK_BYTES;
    }
}

void working_set_prefetch(struct workqueue *queue, const char *image_dir)
{
    char *copy = strdup(image_dir);
    if (copy && workqueue_submit(queue, prefetch, copy) < 0)
        free(copy);
}

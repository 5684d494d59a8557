#include "services/vmm-worker/inspect/divergence.h"

#include "lib/cleanup.h"
#include "lib/extents.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#define FIRST_GAP_BYTES 4096

static void append(struct divergence *divergence, uint64_t start, uint64_t end)
{
    size_t count = divergence->count;
    if (count == 0 || start - divergence->bounds[2 * count - 1] > divergence->gap_bytes)
        divergence->bounds[2 * divergence->count++] = start;
    divergence->bounds[2 * divergence->count - 1] = end;
}

static void coarsen(struct divergence *divergence)
{
    size_t count = divergence->count;
    divergence->gap_bytes = MAX(2 * divergence->gap_bytes, FIRST_GAP_BYTES);
    divergence->count = 0;
    for (size_t i = 0; i < count; i++)
        append(divergence, divergence->bounds[2 * i], divergence->bounds[2 * i + 1]);
}

void divergence_add(struct divergence *divergence, uint64_t start, uint64_t end)
{
    while (divergence->count == DIVERGENCE_RANGES_MAX)
        coarsen(divergence);
    append(divergence, start, end);
}

static int note_stretch(void *divergence, const struct stretch *stretch)
{
    if (!stretch->is_in_same_place)
        divergence_add(divergence, stretch->offset, stretch->offset + stretch->size_bytes);
    return 0;
}

/* What is only in the page cache has no extent yet. */
static int open_flushed(const char *path, int *fd, struct stat *status, struct error *err)
{
    *fd = open(path, O_RDONLY | O_CLOEXEC);
    if (*fd < 0 || fsync(*fd) < 0 || fstat(*fd, status) < 0)
        return error_errno(err, -errno, "cannot flush the disk %s", path);
    return 0;
}

int divergence_find(const char *first_path, const char *second_path, struct divergence **out, struct error *err)
{
    CLEANUP(closep) int first = -1;
    CLEANUP(closep) int second = -1;
    struct stat first_status, second_status;
    int r = open_flushed(first_path, &first, &first_status, err);
    if (r == 0)
        r = open_flushed(second_path, &second, &second_status, err);
    if (r < 0)
        return r;

    CLEANUP(freep) struct divergence *divergence = calloc(1, sizeof(*divergence));
    if (!divergence)
        return error_no_memory(err);
    r = extents_compare(first, second, (uint64_t)MAX(first_status.st_size, second_status.st_size), note_stretch,
                        divergence);
    if (r < 0)
        return error_errno(err, r, "cannot map the extents of two disks");
    *out = TAKE(divergence);
    return 0;
}

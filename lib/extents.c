#include "lib/extents.h"

#include <errno.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#define BATCH_EXTENTS 256
/* With any other flag, such as for compression, the address does not tell which bytes are meant. */
#define PLAIN_FLAGS (FIEMAP_EXTENT_LAST | FIEMAP_EXTENT_MERGED | FIEMAP_EXTENT_SHARED | FIEMAP_EXTENT_UNWRITTEN)

struct cursor {
    int fd;
    uint32_t next;
    bool has_last_batch;
    union {
        struct fiemap map;
        uint8_t room[sizeof(struct fiemap) + BATCH_EXTENTS * sizeof(struct fiemap_extent)];
    };
};

/* What a file has from some offset up to `end`. */
struct run {
    enum { RUN_ZEROS, RUN_PLACED, RUN_OPAQUE } kind;
    uint64_t end;
    uint64_t physical;
};

static int cursor_fill(struct cursor *cursor, uint64_t offset, uint64_t size_bytes)
{
    cursor->map =
        (struct fiemap){ .fm_start = offset, .fm_length = size_bytes - offset, .fm_extent_count = BATCH_EXTENTS };
    if (ioctl(cursor->fd, FS_IOC_FIEMAP, &cursor->map) < 0)
        return -errno;
    cursor->next = 0;
    cursor->has_last_batch = cursor->map.fm_mapped_extents < BATCH_EXTENTS;
    return 0;
}

static struct run run_in(const struct fiemap_extent *extent, uint64_t offset)
{
    if (offset < extent->fe_logical)
        return (struct run){ RUN_ZEROS, extent->fe_logical };
    uint64_t end = extent->fe_logical + extent->fe_length;
    if (extent->fe_flags & ~(uint32_t)PLAIN_FLAGS)
        return (struct run){ RUN_OPAQUE, end };
    if (extent->fe_flags & FIEMAP_EXTENT_UNWRITTEN)
        return (struct run){ RUN_ZEROS, end };
    return (struct run){ RUN_PLACED, end, extent->fe_physical + (offset - extent->fe_logical) };
}

/* Offsets only rise. */
static int cursor_find(struct cursor *cursor, uint64_t offset, uint64_t size_bytes, struct run *out)
{
    for (;;) {
        for (; cursor->next < cursor->map.fm_mapped_extents; cursor->next++) {
            const struct fiemap_extent *extent = &cursor->map.fm_extents[cursor->next];
            if (offset < extent->fe_logical + extent->fe_length) {
                *out = run_in(extent, offset);
                return 0;
            }
        }
        if (cursor->has_last_batch) {
            *out = (struct run){ RUN_ZEROS, size_bytes };
            return 0;
        }
        int r = cursor_fill(cursor, offset, size_bytes);
        if (r < 0)
            return r;
    }
}

int extents_compare(int first_fd, int second_fd, uint64_t size_bytes, stretch_visit_fn *visit, void *context)
{
    struct cursor first = { .fd = first_fd };
    struct cursor second = { .fd = second_fd };
    for (uint64_t offset = 0; offset < size_bytes;) {
        struct run a = { 0 }, b = { 0 };
        int r = cursor_find(&first, offset, size_bytes, &a);
        if (r == 0)
            r = cursor_find(&second, offset, size_bytes, &b);
        if (r < 0)
            return r;

        struct stretch stretch = {
            .offset = offset,
            .size_bytes = MIN(MIN(a.end, b.end), size_bytes) - offset,
            .is_in_same_place = a.kind == RUN_PLACED && b.kind == RUN_PLACED && a.physical == b.physical,
            .physical = a.physical,
        };
        r = a.kind == RUN_ZEROS && b.kind == RUN_ZEROS ? 0 : visit(context, &stretch);
        if (r != 0)
            return r;
        offset += stretch.size_bytes;
    }
    return 0;
}

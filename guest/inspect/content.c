#include "guest/inspect/content.h"

#include "lib/cleanup.h"
#include "lib/extents.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

struct files {
    int from, to;
    struct ranges changed;
};

/* Each has room for the largest attribute or link target. */
static char earlier[XATTR_SIZE_MAX], later[XATTR_SIZE_MAX];

static int buffers_differ(ssize_t earlier_size, ssize_t later_size)
{
    if (earlier_size < 0 || later_size < 0)
        return error_negative(-errno);
    return earlier_size != later_size || memcmp(earlier, later, (size_t)later_size) != 0;
}

static int bytes_differ(const struct files *files, struct range range)
{
    int r = 0;
    for (uint64_t offset = range.start; r == 0 && offset < range.end; offset += sizeof(later)) {
        size_t size = MIN(sizeof(later), range.end - offset);
        r = read_at(files->from, earlier, size, offset);
        if (r == 0)
            r = read_at(files->to, later, size, offset);
        if (r == 0)
            r = memcmp(earlier, later, size) != 0;
    }
    return r;
}

/* Of what lies in the same place on both drives, only the blocks that have changed need be read. */
static int stretch_differs(void *context, const struct stretch *stretch)
{
    const struct files *files = context;
    if (!stretch->is_in_same_place)
        return bytes_differ(files, (struct range){ stretch->offset, stretch->offset + stretch->size_bytes });

    struct range rest = { stretch->physical, stretch->physical + stretch->size_bytes };
    int r = 0;
    for (struct range part; r == 0 && ranges_overlap(files->changed, rest, &part); rest.start = part.end) {
        uint64_t offset = stretch->offset + (part.start - stretch->physical);
        r = bytes_differ(files, (struct range){ offset, offset + (part.end - part.start) });
    }
    return r;
}

/* The order of the names means nothing. */
static int attributes_differ(const struct files *files)
{
    static char names[XATTR_LIST_MAX];
    ssize_t earlier_list_size = flistxattr(files->from, NULL, 0);
    ssize_t list_size = flistxattr(files->to, names, sizeof(names));
    if (earlier_list_size < 0 || list_size < 0)
        return error_negative(-errno);

    int r = earlier_list_size != list_size;
    for (const char *name = names; r == 0 && name < names + list_size; name += strlen(name) + 1) {
        ssize_t size = fgetxattr(files->from, name, earlier, sizeof(earlier));
        if (size < 0 && errno == ENODATA)
            return 1;
        r = buffers_differ(size, fgetxattr(files->to, name, later, sizeof(later)));
    }
    return r;
}

int content_differs(const struct pair *pair, const char *path, const struct stat *from, const struct stat *to)
{
    mode_t mode = to->st_mode;
    if (from->st_mode != mode || from->st_uid != to->st_uid || from->st_gid != to->st_gid ||
        from->st_rdev != to->st_rdev || (!S_ISDIR(mode) && from->st_size != to->st_size))
        return 1;
    if (S_ISLNK(mode))
        return buffers_differ(readlinkat(pair->from->root, path, earlier, sizeof(earlier)),
                              readlinkat(pair->to->root, path, later, sizeof(later)));
    if (!S_ISREG(mode) && !S_ISDIR(mode))
        return 0;

    CLEANUP(closep) int from_fd = openat(pair->from->root, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    CLEANUP(closep) int to_fd = openat(pair->to->root, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (from_fd < 0 || to_fd < 0)
        return error_negative(-errno);
    struct files files = { from_fd, to_fd, pair->changed };
    int r = attributes_differ(&files);
    if (r != 0 || S_ISDIR(mode))
        return r;
    return extents_compare(from_fd, to_fd, (uint64_t)to->st_size, stretch_differs, &files);
}

/* libarchive's writer never sees an entry of the guest's: it gets a new one, with checked names and nothing else but
 * a type, permissions, a time and a size. Its own part is to refuse every path that passes through a link. */
#include "cli/copy/tar.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <string.h>

#define KEPT_MODE_BITS 01777
#define WRITER_FLAGS                                                                                                   \
    (ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NODOTDOT | \
     ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS)

struct extraction {
    const char *top;
    struct tally *tally;
    struct archive *in, *disk;
};

/* Puts our name for the top in place of the path's first component. */
static int path_map(const char *path, const char *top, char out[PATH_MAX], struct error *err)
{
    if (!path || !*path || *path == '/')
        return error_refuse(err, ERROR_INVALID, "refused a path that is absolute or empty");
    (void)text_copy(out, PATH_MAX, top);

    for (const char *next = path; *next; next += strspn(next, "/")) {
        const char *name = next;
        size_t length = strcspn(name, "/");
        next += length;
        if (length == 2 && text_after(name, ".."))
            return error_refuse(err, ERROR_INVALID, "refused a path that holds \"..\"");
        if (name == path || (length == 1 && *name == '.'))
            continue;
        size_t used = strlen(out);
        if (text_format(out + used, PATH_MAX - used, "%s%.*s", used ? "/" : "", (int)length, name) < 0)
            return error_refuse(err, ERROR_TOO_LARGE, "the path is too long");
    }
    return 0;
}

static int entry_describe(struct archive_entry *theirs, const char *top, struct archive_entry *ours, struct error *err)
{
    /* A hard link gets no data, mode or time: those would change a file that may have other names outside. */
    if (archive_entry_hardlink(theirs)) {
        char target[PATH_MAX];
        int r = path_map(archive_entry_hardlink(theirs), top, target, err);
        if (r == 0 && !*target)
            return error_refuse(err, ERROR_INVALID, "refused a hard link to the destination itself");
        if (r == 0)
            archive_entry_copy_hardlink(ours, target);
        return r;
    }

    mode_t type = archive_entry_filetype(theirs);
    if (type == AE_IFLNK && !archive_entry_symlink(theirs))
        return error_refuse(err, ERROR_INVALID, "refused a link with no target");
    if (type == AE_IFLNK)
        archive_entry_copy_symlink(ours, archive_entry_symlink(theirs));
    /* Holes cost the sender nothing, so a tiny archive could fill our disk. We never ask for them. */
    if (archive_entry_sparse_count(theirs) > 0)
        return error_refuse(err, ERROR_INVALID, "refused a sparse entry");
    if (type == AE_IFREG)
        archive_entry_set_size(ours, archive_entry_size(theirs));
    archive_entry_set_mode(ours, type | (archive_entry_perm(theirs) & KEPT_MODE_BITS));
    archive_entry_set_mtime(ours, archive_entry_mtime(theirs), 0);
    return 0;
}

static int entry_extract(const struct extraction *extraction, struct archive_entry *theirs, struct error *err)
{
    char path[PATH_MAX];
    int r = path_map(archive_entry_pathname(theirs), extraction->top, path, err);
    if (r < 0 || !*path || !tar_entry_is_wanted(theirs))
        return r;

    CLEANUP(tar_entry_freep) struct archive_entry *ours = archive_entry_new();
    if (!ours)
        return error_no_memory(err);
    archive_entry_copy_pathname(ours, path);
    r = entry_describe(theirs, extraction->top, ours, err);
    if (r < 0)
        return r;

    if (archive_write_header(extraction->disk, ours) != ARCHIVE_OK)
        return tar_fail(extraction->disk, err);
    r = archive_entry_size(ours) > 0 ? tar_data_copy(extraction->in, extraction->disk, extraction->tally, err) : 0;
    if (r < 0) {
        /* It would be padded with zeros, and pass for the whole file. */
        (void)unlink(path);
        return r;
    }
    extraction->tally->entries++;
    return archive_write_finish_entry(extraction->disk) == ARCHIVE_OK ? 0 : tar_fail(extraction->disk, err);
}

static int entries_extract(int fd, const char *top, struct tally *tally, struct error *err)
{
    CLEANUP(tar_freep) struct archive *in = archive_read_new();
    CLEANUP(tar_freep) struct archive *disk = archive_write_disk_new();
    if (!in || !disk)
        return error_no_memory(err);
    archive_read_support_format_tar(in);
    archive_write_disk_set_options(disk, WRITER_FLAGS);
    if (archive_read_open_fd(in, fd, TAR_BLOCK_BYTES) != ARCHIVE_OK)
        return tar_fail(in, err);

    struct extraction extraction = { .top = top, .tally = tally, .in = in, .disk = disk };
    struct archive_entry *entry = NULL;
    int status = ARCHIVE_OK;
    while ((status = archive_read_next_header(in, &entry)) == ARCHIVE_OK) {
        int r = entry_extract(&extraction, entry, err);
        if (r < 0)
            return error_wrap(err, r, "%.200s", archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "");
    }
    if (status != ARCHIVE_EOF)
        return tar_fail(in, err);
    return archive_write_close(disk) == ARCHIVE_OK ? 0 : tar_fail(disk, err);
}

int tar_extract(int fd, const struct place *place, struct tally *tally, struct error *err)
{
    CLEANUP(closep) int before = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (chdir(place->directory) < 0)
        return error_errno(err, -errno, "cannot write in %s", place->directory);
    int r = entries_extract(fd, place->name, tally, err);
    if (before >= 0 && fchdir(before) < 0 && r == 0)
        return error_errno(err, -errno, "cannot return to the working directory");
    return r;
}

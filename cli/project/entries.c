#include "cli/project/entries.h"

#include "cli/copy/tar.h"
#include "cli/project/names.h"
#include "lib/cleanup.h"

#include <string.h>

static int entry_read(struct archive_entry *theirs, struct entry *out, struct error *err)
{
    mode_t type = archive_entry_filetype(theirs);
    const char *name = archive_entry_pathname(theirs);
    if (type == AE_IFDIR)
        return 0;
    int r = name_admit(name ? name : "", &out->path, err);
    if (r < 0 || !out->path)
        return r;

    /* We never ask for holes or hard links, with which a tiny archive could fill our disk. */
    bool is_link = type == AE_IFLNK && archive_entry_symlink(theirs);
    if ((type != AE_IFREG && !is_link) || archive_entry_hardlink(theirs) || archive_entry_sparse_count(theirs) > 0)
        return error_refuse(err, ERROR_INVALID, "the sandbox sent neither a plain file nor a symbolic link: %.200s",
                            out->path);
    out->target = is_link ? archive_entry_symlink(theirs) : NULL;
    out->size_bytes = is_link ? strlen(out->target) : (uint64_t)archive_entry_size(theirs);
    out->mode = is_link ? S_IFLNK : S_IFREG | (archive_entry_perm(theirs) & S_IXUSR ? 0755 : 0644);
    return 0;
}

int entries_each(int fd, entry_fn *visit, void *context, struct error *err)
{
    CLEANUP(tar_freep) struct archive *in = archive_read_new();
    if (!in)
        return error_no_memory(err);
    archive_read_support_format_tar(in);
    if (lseek(fd, 0, SEEK_SET) < 0)
        return error_errno(err, -errno, "cannot rewind the archive");

    struct archive_entry *theirs = NULL;
    int status = archive_read_open_fd(in, fd, TAR_BLOCK_BYTES);
    while (status == ARCHIVE_OK && (status = archive_read_next_header(in, &theirs)) == ARCHIVE_OK) {
        struct entry entry = { .archive = in };
        int r = entry_read(theirs, &entry, err);
        if (r == 0 && entry.path)
            r = visit(context, &entry, err);
        if (r < 0)
            return r;
    }
    if (status == ARCHIVE_EOF)
        return 0;
    int r = tar_fail(in, err);
    return error_wrap(err, r, "the sandbox sent a damaged archive");
}

int entry_copy(const struct entry *entry, FILE *out, struct error *err)
{
    if (entry->target)
        (void)fputs(entry->target, out);
    /* git counts the bytes, so a wrong number would turn content into commands. */
    for (uint64_t left = entry->target ? 0 : entry->size_bytes; left > 0 && !ferror(out);) {
        char block[TAR_BLOCK_BYTES];
        la_ssize_t size = archive_read_data(entry->archive, block, left < sizeof block ? left : sizeof block);
        if (size <= 0)
            return error_refuse(err, ERROR_INVALID, "the sandbox sent only part of %.200s", entry->path);
        (void)fwrite(block, 1, (size_t)size, out);
        left -= (uint64_t)size;
    }
    return ferror(out) ? error_errno(err, -errno, "cannot write a temporary file") : 0;
}

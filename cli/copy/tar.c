#include "cli/copy/tar.h"

#include "cli/output/report.h"
#include "lib/cleanup.h"

bool tar_entry_is_wanted(struct archive_entry *entry)
{
    mode_t type = archive_entry_filetype(entry);
    if (type == AE_IFREG || type == AE_IFDIR || type == AE_IFLNK || archive_entry_hardlink(entry))
        return true;
    report("skipped %s: it is not a file, a directory or a link", archive_entry_pathname(entry));
    return false;
}

int tar_data_copy(struct archive *from, struct archive *to, struct tally *tally, struct error *err)
{
    char block[TAR_BLOCK_BYTES];
    for (;;) {
        la_ssize_t size = archive_read_data(from, block, sizeof block);
        if (size <= 0)
            return size < 0 ? tar_fail(from, err) : 0;
        la_ssize_t written = archive_write_data(to, block, (size_t)size);
        if (written < 0)
            return tar_fail(to, err);
        if (written < size)
            return error_set(err, -EIO, "the file grew while it was being copied");
        tally_add(tally, (uint64_t)size);
    }
}

int tar_fail(struct archive *archive, struct error *err)
{
    /* libarchive also uses EILSEQ and -1, for faults that are not the system's. */
    int number = archive_errno(archive);
    const char *message = archive_error_string(archive) ? archive_error_string(archive) : "the archive is malformed";
    if (number > 0 && number != EILSEQ)
        return error_errno(err, -number, "%s", message);
    return error_set(err, -EINVAL, "%s", message);
}

void tar_freep(struct archive **archive)
{
    archive_free(TAKE(*archive));
}

void tar_entry_freep(struct archive_entry **entry)
{
    archive_entry_free(TAKE(*entry));
}

#include "unpack/tar.h"

#include "lib/cleanup.h"

#include <string.h>

static la_ssize_t read_block(struct archive *archive, void *context, const void **out)
{
    struct tar *tar = context;
    ssize_t size = read(tar->fd, tar->block, sizeof(tar->block));
    if (size < 0)
        archive_set_error(archive, errno, "%s", strerror(errno));
    else if (tar->hash)
        sha256_update(tar->hash, (size_t)size, tar->block);
    *out = tar->block;
    return size;
}

static int refuse_damaged(struct tar *tar, struct error *err)
{
    const char *cause = archive_error_string(tar->in);
    return error_set(err, -EBADMSG, "it is not a whole tar archive: %s", cause ? cause : "it is damaged");
}

static int fail_to_write(struct tar *tar, const char *path, struct error *err)
{
    int code = archive_errno(tar->disk);
    const char *cause = code > 0 ? strerror(code) : archive_error_string(tar->disk);
    return error_set(err, -EIO, "cannot write %.300s: %s", path, cause ? cause : "the entry is malformed");
}

int tar_open(int fd, struct sha256_ctx *hash, struct tar **out, struct error *err)
{
    CLEANUP(tar_freep) struct tar *tar = calloc(1, sizeof(*tar));
    if (!tar || !(tar->in = archive_read_new()) || !(tar->disk = archive_write_disk_new()))
        return error_no_memory(err);
    tar->fd = fd;
    tar->hash = hash;
    archive_write_disk_set_options(tar->disk, ARCHIVE_EXTRACT_OWNER | ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME |
                                                  ARCHIVE_EXTRACT_XATTR);
    archive_read_support_filter_gzip(tar->in);
    archive_read_support_filter_zstd(tar->in);
    archive_read_support_filter_xz(tar->in);
    archive_read_support_filter_bzip2(tar->in);
    archive_read_support_format_tar(tar->in);
    archive_read_support_format_empty(tar->in);
    if (archive_read_open(tar->in, tar, NULL, read_block, NULL) != ARCHIVE_OK)
        return refuse_damaged(tar, err);
    *out = TAKE(tar);
    return 0;
}

void tar_freep(struct tar **tar)
{
    if (!*tar)
        return;
    archive_read_free((*tar)->in);
    archive_write_free((*tar)->disk);
    free(TAKE(*tar));
}

int tar_next(struct tar *tar, struct error *err)
{
    /* The warning is for a name outside ASCII, which comes as the bytes that it is. */
    int status = archive_read_next_header(tar->in, &tar->entry);
    if (status == ARCHIVE_EOF)
        return 0;
    const char *name = status == ARCHIVE_OK || status == ARCHIVE_WARN ? archive_entry_pathname(tar->entry) : NULL;
    if (!name)
        return refuse_damaged(tar, err);

    int r = context_path_clean(name, tar->name);
    if (r < 0)
        return error_set(err, r, "the entry \"%.200s\" %s", name,
                         r == -EXDEV ? "has \"..\" in its name, which may lead outside" : "has too long a name");
    const char *link = archive_entry_hardlink(tar->entry);
    if (context_path_clean(link ? link : "", tar->link) < 0 || (link && !*tar->link))
        return error_set(err, -EXDEV, "the entry \"%.200s\" is a hard link to \"%.200s\", which lies outside", name,
                         link);
    return 1;
}

bool tar_is_directory(const struct tar *tar)
{
    return archive_entry_filetype(tar->entry) == AE_IFDIR;
}

int tar_write(struct tar *tar, const char *path, const char *link, struct error *err)
{
    archive_entry_copy_pathname(tar->entry, path);
    if (*tar->link)
        archive_entry_copy_hardlink(tar->entry, link);
    if (archive_write_header(tar->disk, tar->entry) < ARCHIVE_WARN)
        return fail_to_write(tar, path, err);

    for (bool has_data = archive_entry_size(tar->entry) > 0; has_data;) {
        const void *block;
        size_t size;
        la_int64_t offset;
        int status = archive_read_data_block(tar->in, &block, &size, &offset);
        has_data = status != ARCHIVE_EOF;
        if (has_data && status != ARCHIVE_OK)
            return refuse_damaged(tar, err);
        /* A full disk is only a warning to libarchive. */
        if (has_data && archive_write_data_block(tar->disk, block, size, offset) < 0)
            return fail_to_write(tar, path, err);
    }
    return archive_write_finish_entry(tar->disk) < ARCHIVE_WARN ? fail_to_write(tar, path, err) : 0;
}

int tar_finish(struct tar *tar, struct error *err)
{
    if (archive_write_close(tar->disk) < ARCHIVE_WARN)
        return fail_to_write(tar, "a directory", err);
    la_ssize_t size;
    do
        size = read_block(tar->in, tar, &(const void *){ NULL });
    while (size > 0);
    return size < 0 ? refuse_damaged(tar, err) : 0;
}

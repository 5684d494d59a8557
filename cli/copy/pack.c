#include "cli/copy/tar.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>

struct packing {
    const struct tar_source *source;
    struct tally *tally;
    struct archive *disk, *out;
    struct archive_entry_linkresolver *links;
};

static void packing_clear(struct packing *packing)
{
    archive_entry_linkresolver_free(packing->links);
    tar_freep(&packing->disk);
    tar_freep(&packing->out);
}

static int entry_pack(struct packing *packing, struct archive_entry *entry, struct error *err)
{
    const struct tar_source *source = packing->source;
    const char *below = archive_entry_pathname(entry) + strlen(source->path);
    below += strspn(below, "/");
    char name[PATH_MAX];
    if (text_format(name, sizeof name, "%s%s%s", source->name, *source->name && *below ? "/" : "", below) < 0)
        return error_refuse(err, ERROR_TOO_LARGE, "the path is too long");
    if (source->chosen && *below && !json_object_get(source->chosen, name))
        return 0;
    if (archive_read_disk_descend(packing->disk) != ARCHIVE_OK)
        return tar_fail(packing->disk, err);
    if (!*name || !tar_entry_is_wanted(entry))
        return 0;

    archive_entry_copy_pathname(entry, name);
    archive_entry_set_uid(entry, source->owner.uid);
    archive_entry_set_gid(entry, source->owner.gid);

    /* With tar's strategy the entry stays ours, and becomes a link if its file was seen before. */
    struct archive_entry *unused = NULL;
    if (!source->chosen)
        archive_entry_linkify(packing->links, &entry, &unused);
    if (archive_write_header(packing->out, entry) != ARCHIVE_OK)
        return tar_fail(packing->out, err);
    packing->tally->entries++;

    bool has_data = archive_entry_filetype(entry) == AE_IFREG && archive_entry_size(entry) > 0;
    return has_data ? tar_data_copy(packing->disk, packing->out, packing->tally, err) : 0;
}

static int entries_pack(struct packing *packing, struct error *err)
{
    for (;;) {
        struct archive_entry *entry = NULL;
        int status = archive_read_next_header(packing->disk, &entry);
        if (status == ARCHIVE_EOF)
            return 0;
        if (status != ARCHIVE_OK)
            return tar_fail(packing->disk, err);
        int r = entry_pack(packing, entry, err);
        if (r < 0)
            return error_wrap(err, r, "%s", archive_entry_sourcepath(entry));
    }
}

int tar_pack(const struct tar_source *source, int fd, struct tally *tally, struct error *err)
{
    CLEANUP(packing_clear)
    struct packing packing = { .source = source, .tally = tally };
    packing.disk = archive_read_disk_new();
    packing.out = archive_write_new();
    packing.links = archive_entry_linkresolver_new();
    if (!packing.disk || !packing.out || !packing.links)
        return error_no_memory(err);

    /* GNU's format carries names of any length as plain bytes, whatever the locale. */
    archive_write_set_format_gnutar(packing.out);
    archive_write_set_bytes_per_block(packing.out, (int)TAR_BLOCK_BYTES);
    archive_write_set_bytes_in_last_block(packing.out, 1);
    archive_entry_linkresolver_set_strategy(packing.links, ARCHIVE_FORMAT_TAR_GNUTAR);
    archive_read_disk_set_symlink_physical(packing.disk);
    archive_read_disk_set_behavior(packing.disk, ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL |
                                                     ARCHIVE_READDISK_NO_FFLAGS | ARCHIVE_READDISK_NO_SPARSE);
    if (archive_write_open_fd(packing.out, fd) != ARCHIVE_OK)
        return tar_fail(packing.out, err);
    if (archive_read_disk_open(packing.disk, source->path) != ARCHIVE_OK)
        return tar_fail(packing.disk, err);

    int r = entries_pack(&packing, err);
    if (r < 0) {
        /* Closing would pad a file that was cut with zeros. */
        archive_write_fail(packing.out);
        return r;
    }
    return archive_write_close(packing.out) == ARCHIVE_OK ? 0 : tar_fail(packing.out, err);
}

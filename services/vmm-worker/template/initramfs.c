#include "services/vmm-worker/template/initramfs.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/guest_link.h"
#include "lib/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define MODULE_MAX_BYTES ((size_t)64 << 20)

static void archive_write_freep(struct archive **archive)
{
    archive_write_free(*archive);
}

static int archive_failure(struct archive *archive, struct error *err)
{
    return error_set(err, -archive_errno(archive), "cannot pack the initramfs: %s", archive_error_string(archive));
}

static int add_entry(struct archive *archive, const char *path, mode_t mode, struct span content, struct error *err)
{
    struct archive_entry *entry = archive_entry_new();
    if (!entry)
        return error_no_memory(err);
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_nlink(entry, 1);
    archive_entry_set_size(entry, (la_int64_t)content.size);
    int status = archive_write_header(archive, entry);
    archive_entry_free(entry);

    if (status != ARCHIVE_OK || (content.size > 0 && archive_write_data(archive, content.data, content.size) < 0))
        return archive_failure(archive, err);
    return 0;
}

static int add_module(struct archive *archive, const char *source, struct error *err)
{
    CLEANUP(freep) char *content = NULL;
    size_t size = 0;
    int r = fs_read(source, MODULE_MAX_BYTES, &content, &size);
    if (r < 0)
        return error_errno(err, r, "cannot read %s", source);

    char path[PATH_MAX];
    text_format(path, sizeof path, GUEST_BOOT_MODULES_DIR "%s", strrchr(source, '/'));
    return add_entry(archive, path, S_IFREG | 0644, (struct span){ (uint8_t *)content, size }, err);
}

static int add_modules(struct archive *archive, const char *modules_dir, struct error *err)
{
    char pattern[PATH_MAX];
    text_format(pattern, sizeof pattern, "%s/*.ko", modules_dir);
    CLEANUP(globfree) glob_t found = { 0 };
    if (glob(pattern, 0, NULL, &found) != 0)
        return error_set(err, -ENOENT, "there is no kernel module in %s: run `make setup`", modules_dir);

    int r = add_entry(archive, GUEST_BOOT_MODULES_DIR, S_IFDIR | 0755, (struct span){ 0 }, err);
    for (size_t i = 0; r == 0 && i < found.gl_pathc; i++)
        r = add_module(archive, found.gl_pathv[i], err);
    return r;
}

int initramfs_pack(struct span daemon, const char *modules_dir, const char *path, struct error *err)
{
    CLEANUP(archive_write_freep) struct archive *archive = archive_write_new();
    if (!archive)
        return error_no_memory(err);
    if (archive_write_set_format_cpio_newc(archive) != ARCHIVE_OK ||
        archive_write_open_filename(archive, path) != ARCHIVE_OK)
        return archive_failure(archive, err);

    int r = add_entry(archive, "/init", S_IFREG | 0755, daemon, err);
    if (r == 0)
        r = add_modules(archive, modules_dir, err);
    if (r == 0 && archive_write_close(archive) != ARCHIVE_OK)
        r = archive_failure(archive, err);
    if (r == 0 && chmod(path, 0644) < 0)
        r = error_errno(err, -errno, "cannot make %s readable", path);
    return r;
}

#include "services/vmm-worker/template/catalog.h"

#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/fs.h"
#include "lib/recipe.h"
#include "lib/text.h"
#include "services/vmm-worker/storage/file.h"
#include "services/vmm-worker/template/initramfs.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#define DAEMON_MAX_BYTES ((size_t)64 << 20)
#define HEX_LENGTH ((size_t)2 * DIGEST_BYTES)

/* One directory of images. `make setup` swaps a link to it, so the link is followed just once. */
struct source {
    char directory[PATH_MAX];
    char digest[HEX_LENGTH + 1];
    struct span daemon;
};

static char *source_path(const struct source *source, const char *name, char out[PATH_MAX])
{
    text_format(out, PATH_MAX, "%s/%s", source->directory, name);
    return out;
}

static int source_open(struct source *source, const char *directory, struct error *err)
{
    char path[PATH_MAX];
    CLEANUP(freep) char *text = NULL;
    int r = realpath(directory, source->directory) ? fs_read(source_path(source, "digest", path), 4096, &text, NULL)
                                                   : error_negative(-errno);
    if (r < 0)
        return error_errno(err, r, "cannot read the image %s (`make setup` builds it)", directory);
    if (strspn(text, "0123456789abcdef") != HEX_LENGTH)
        return error_set(err, -EINVAL, "%s does not hold a SHA-256 digest", path);
    text_copy(source->digest, sizeof source->digest, text);
    return 0;
}

static int fill_kernel(const void *context, const char *directory, struct error *err)
{
    const struct source *source = context;
    char from[PATH_MAX];
    char to[PATH_MAX];
    text_format(to, sizeof to, "%s/" KERNEL_INITRAMFS_FILE, directory);

    int r = file_import(source_path(source, KERNEL_FILE, from), directory, KERNEL_FILE, false, err);
    if (r == 0)
        r = file_import(source_path(source, KERNEL_MODULES_FILE, from), directory, KERNEL_MODULES_FILE, false, err);
    if (r == 0)
        r = initramfs_pack(source->daemon, source_path(source, "boot-modules", from), to, err);
    return r;
}

static int import_kernel(struct storage *storage, const char *images_dir, const char *daemon_path,
                         struct volume_name *out, struct error *err)
{
    char path[PATH_MAX];
    struct source source = { 0 };
    text_format(path, sizeof path, "%s/kernel", images_dir);
    int r = source_open(&source, path, err);
    if (r < 0)
        return r;

    CLEANUP(freep) char *daemon = NULL;
    r = fs_read(daemon_path, DAEMON_MAX_BYTES, &daemon, &source.daemon.size);
    if (r < 0)
        return error_errno(err, r, "cannot read the guest's daemon, %s", daemon_path);
    source.daemon.data = (uint8_t *)daemon;

    text_format(out->text, sizeof out->text, KERNEL_VOLUME_PREFIX "%.16s_%.16s", source.digest,
                digest_of(daemon, source.daemon.size).hex);
    return volume_ensure(storage, *out, fill_kernel, &source, err);
}

static int fill_root(const void *context, const char *directory, struct error *err)
{
    const struct root_image *root = context;
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/rootfs.img", root->directory);
    return file_import(path, directory, VOLUME_DISK_FILE, true, err);
}

int catalog_import(struct storage *storage, const struct root_image *root, struct error *err)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    LOCK_SCOPE(&mutex);
    return volume_ensure(storage, root->volume, fill_root, root, err);
}

static int describe_root(const char *directory, const char *suffix, struct root_image *root, struct error *err)
{
    struct source source = { 0 };
    int r = source_open(&source, directory, err);
    if (r < 0)
        return r;

    char path[PATH_MAX];
    struct stat status;
    if (stat(source_path(&source, "rootfs.img", path), &status) < 0)
        return error_errno(err, -errno, "cannot find %s", path);
    root->size_bytes = (uint64_t)status.st_size;
    root->built_at_ms = (uint64_t)status.st_mtime * 1000;
    text_copy(root->directory, sizeof root->directory, source.directory);
    text_format(root->name, sizeof root->name, "%s%s", strrchr(directory, '/') + 1, suffix);
    text_format(root->digest, sizeof root->digest, "sha256:%s", source.digest);
    text_format(root->volume.text, sizeof root->volume.text, ROOT_VOLUME_PREFIX "%.32s", source.digest);
    return 0;
}

int catalog_open(struct storage *storage, const char *images_dir, const char *daemon_path, struct catalog **out,
                 struct error *err)
{
    char pattern[PATH_MAX];
    text_format(pattern, sizeof pattern, "%s/templates/*", images_dir);
    CLEANUP(globfree) glob_t found = { 0 };
    if (glob(pattern, GLOB_ONLYDIR, NULL, &found) != 0)
        return error_set(err, -ENOENT, "there is no template in %s: run `make setup`", images_dir);
    size_t template_count = found.gl_pathc;
    text_format(pattern, sizeof pattern, "%s/prepared/*", images_dir);
    (void)glob(pattern, GLOB_ONLYDIR | GLOB_APPEND, NULL, &found);

    CLEANUP(freep) struct catalog *catalog = calloc(1, sizeof *catalog + found.gl_pathc * sizeof catalog->roots[0]);
    if (!catalog)
        return error_no_memory(err);
    int r = import_kernel(storage, images_dir, daemon_path, &catalog->kernel, err);
    for (size_t i = 0; r == 0 && i < found.gl_pathc; i++) {
        struct root_image *root = &catalog->roots[catalog->count++];
        r = describe_root(found.gl_pathv[i], i < template_count ? "" : PREPARED_ROOT_SUFFIX, root, err);
        if (r == 0 && i < template_count)
            r = catalog_import(storage, root, err);
    }
    if (r < 0)
        return r;
    *out = TAKE(catalog);
    return 0;
}

int catalog_find(const struct catalog *catalog, const char *name, const struct root_image **out, struct error *err)
{
    for (size_t i = 0; i < catalog->count; i++) {
        if (strcmp(catalog->roots[i].name, name) == 0) {
            *out = &catalog->roots[i];
            return 0;
        }
    }
    return error_refuse(err, ERROR_NOT_FOUND, "there is no template named \"%s\"", name);
}

bool catalog_owns(const struct catalog *catalog, struct volume_name volume)
{
    for (size_t i = 0; i < catalog->count; i++)
        if (volume_name_equals(catalog->roots[i].volume, volume))
            return true;
    return volume_name_equals(catalog->kernel, volume);
}

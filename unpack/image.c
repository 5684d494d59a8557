#include "unpack/image.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "unpack/fetch.h"
#include "unpack/layer.h"
#include "unpack/oci.h"
#include "unpack/registry.h"
#include "unpack/root.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define IMAGE_NAME ".berth-image"
#define IMAGE_DIR "/" IMAGE_NAME
#define ARCHIVE_NAME ".berth-archive"
#define ARCHIVE_DIR "/" ARCHIVE_NAME
#define INDEXES_MAX 4

static int open_member(const char *name, int *out, struct error *err)
{
    char path[PATH_MAX];
    const char *hex = text_after(name, "sha256:");
    (void)text_format(path, sizeof(path), "%s%s", hex ? "blobs/sha256/" : "", hex ? hex : name);
    struct open_how how = { .flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
    CLEANUP(closep) int top = open(ARCHIVE_DIR, O_PATH | O_CLOEXEC);
    CLEANUP(closep) int fd = (int)syscall(SYS_openat2, top, path, &how, sizeof(how));
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(err, -ENOENT, "it has no file %s", path);
    *out = take_fd(&fd);
    return 0;
}

/* In these three, `registry` is NULL for the archive. */
static int read_part(struct registry *registry, const char *name, bool is_manifest, struct buffer *out,
                     struct error *err)
{
    if (registry)
        return (is_manifest ? registry_read_manifest : registry_read_blob)(registry, name, out, err);
    CLEANUP(closep) int fd = -1;
    int r = open_member(name, &fd, err);
    return r < 0 ? r : read_document(fd, OCI_DOCUMENT_MAX_BYTES, out, err);
}

static int apply_layer(struct registry *registry, const char *name, struct error *err)
{
    if (registry)
        return registry_apply_layer(registry, name, IMAGE_DIR, err);
    CLEANUP(closep) int fd = -1;
    int r = open_member(name, &fd, err);
    return r < 0 ? r : layer_apply(IMAGE_DIR, fd, NULL, err);
}

static int install_layers(struct registry *registry, const char *top, Bus__Settings *settings, struct error *err)
{
    static struct oci_manifest manifest = { .is_index = true };
    (void)text_copy(manifest.next.text, sizeof(manifest.next.text), top);
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    int r = 0;
    for (unsigned depth = 0; r == 0 && manifest.is_index; depth++) {
        if (depth > INDEXES_MAX)
            return error_set(err, -ELOOP, "its indexes are nested more than %d deep", INDEXES_MAX);
        r = read_part(registry, manifest.next.text, true, &text, err);
        if (r == 0)
            r = oci_manifest_parse((struct span){ text.data, text.size }, &manifest, err);
    }
    if (r == 0)
        r = read_part(registry, manifest.next.text, false, &text, err);
    if (r == 0)
        r = oci_config_parse((struct span){ text.data, text.size }, settings, err);

    for (size_t i = 0; r == 0 && i < manifest.layer_count; i++) {
        (void)fprintf(stderr, "Unpacking layer %zu of %zu\n", i + 1, manifest.layer_count);
        r = apply_layer(registry, manifest.layers[i].text, err);
        if (r < 0)
            error_prefix(err, "layer %zu", i + 1);
    }
    return r < 0 ? r : root_replace(IMAGE_NAME, err);
}

static int pull(const Bus__UnpackJob *job, Bus__Settings *settings, struct error *err)
{
    CLEANUP(registry_clear) struct registry registry = { .username = job->username, .password = job->password };
    int r = image_name_parse(job->image, &registry.name, err);
    return r < 0 ? r : install_layers(&registry, registry.name.reference, settings, err);
}

/* An archive's members come in any order, so it is laid out on the disk first. One with no manifest is a root. */
static int load(Bus__Settings *settings, struct error *err)
{
    if (mkdir(ARCHIVE_DIR, 0755) < 0)
        return error_errno(err, -errno, "cannot make " ARCHIVE_DIR);
    int r = layer_apply(ARCHIVE_DIR, STDIN_FILENO, NULL, err);
    if (r < 0)
        return r;
    if (access(ARCHIVE_DIR "/manifest.json", F_OK) == 0)
        return install_layers(NULL, "manifest.json", settings, err);
    if (access(ARCHIVE_DIR "/oci-layout", F_OK) == 0)
        return install_layers(NULL, "index.json", settings, err);
    if (rmdir(ARCHIVE_DIR) == 0)
        return error_set(err, -EINVAL, "it is empty");
    return root_replace(ARCHIVE_NAME, err);
}

int image_install(const Bus__UnpackJob *job, Bus__Settings *settings, struct error *err)
{
    if (mkdir(IMAGE_DIR, 0755) < 0)
        return error_errno(err, -errno, "cannot make " IMAGE_DIR);
    if (job->kind == BUS__UNPACK_JOB__KIND__PULL)
        return pull(job, settings, err);
    return job->kind == BUS__UNPACK_JOB__KIND__LOAD ? load(settings, err) : root_replace(IMAGE_NAME, err);
}

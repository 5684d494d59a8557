/* Volumes of this host, as uploads and downloads see them. */
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/index.h"
#include "services/vmm-worker/blob/internal.h"
#include "services/vmm-worker/storage/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define MARK_ATTRIBUTE "user.berth.blob.1"

static int is_file(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* The flush is for the extent map, which does not show what is still to be written. */
static int add_file(struct local *local, const char *path, struct buffer *state, struct error *err)
{
    if (local->file_count == LAYOUT_FILES_MAX || !word_is_plain(basename(path), NAME_SIZE))
        return error_set(err, -EINVAL, "%s has no place in the blob store", path);
    struct local_file *file = &local->files[local->file_count++];
    *file = (struct local_file){ .fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) };
    struct stat status;
    int flags = 0;
    if (file->fd < 0 || fdatasync(file->fd) < 0 || fstat(file->fd, &status) < 0 ||
        ioctl(file->fd, FS_IOC_GETFLAGS, &flags) < 0)
        return error_errno(err, errno == ENOENT ? -ESTALE : -errno, "cannot read %s", path);
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > LAYOUT_FILE_MAX_BYTES)
        return error_set(err, -EINVAL, "%s is no plain file of at most 8 TiB", path);
    (void)posix_fadvise(file->fd, 0, 0, POSIX_FADV_RANDOM);

    struct error unsealed = { 0 };
    file->facts =
        (struct file_facts){ "", (uint64_t)status.st_size, flags & FS_NOCOW_FL, file_check_seal(path, &unsealed) == 0 };
    text_copy(file->facts.name, sizeof file->facts.name, basename(path));
    int r = buffer_printf(state, "%s %lld %lld.%ld %d\n", file->facts.name, (long long)status.st_size,
                          (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec, file->facts.has_seal);
    return r < 0 ? error_no_memory(err) : 0;
}

int local_open(const struct storage *storage, struct volume_name name, struct local *out, struct error *err)
{
    out->name = name;
    struct dirent **entries = NULL;
    int count = scandir(volume_path(storage, name, NULL, out->path), &entries, is_file, by_bytes);
    if (count < 0)
        return error_errno(err, errno == ENOENT ? -ESTALE : -errno, "cannot read the volume %s", name.text);

    CLEANUP(buffer_clear) struct buffer state = { 0 };
    int r = 0;
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        if (r == 0)
            r = add_file(out, volume_path(storage, name, entries[i]->d_name, path), &state, err);
        free(entries[i]);
    }
    free(entries);
    if (r == 0 && sealer_hash(&sealer_none, span_of(&state), (struct span){ 0 }, &out->stamp) < 0)
        return error_no_memory(err);
    return r;
}

void local_clear(struct local *local)
{
    while (local->file_count > 0)
        closep(&local->files[--local->file_count].fd);
    local->name = (struct volume_name){ 0 };
}

int local_find_fd(const struct local *local, const char *name)
{
    for (size_t i = 0; i < local->file_count; i++)
        if (strcmp(local->files[i].facts.name, name) == 0)
            return local->files[i].fd;
    return -1;
}

bool local_read_mark(const struct local *local, struct mark *out)
{
    if (getxattr(local->path, MARK_ATTRIBUTE, out, sizeof *out) != sizeof *out)
        *out = (struct mark){ 0 };
    out->volume.text[sizeof out->volume.text - 1] = out->bundle[sizeof out->bundle - 1] = '\0';
    return volume_name_equals(out->volume, local->name) && memcmp(&out->stamp, &local->stamp, sizeof out->stamp) == 0;
}

void local_write_mark(const struct local *local, const char *bundle, const struct hash *index,
                      const struct sealer *sealer)
{
    struct mark mark = { .stamp = local->stamp, .index = *index, .fingerprint = sealer->fingerprint };
    text_copy(mark.volume.text, sizeof mark.volume.text, local->name.text);
    text_copy(mark.bundle, sizeof mark.bundle, bundle);
    if (setxattr(local->path, MARK_ATTRIBUTE, &mark, sizeof mark, 0) < 0)
        log_warn("cannot note that the blob store has %s: %s", local->name.text, strerror(errno));
}

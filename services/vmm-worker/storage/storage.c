#include "services/vmm-worker/storage/storage.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/fs.h"
#include "lib/log.h"
#include "lib/text.h"

#include <btrfsutil.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define MARGIN_BYTES ((uint64_t)32 << 20)
#define RECLAIM_WAIT_MS 5000
#define RECLAIM_RETRY_MS 20
#define RECLAIM_COMMITS 4

struct storage {
    char volumes_dir[PATH_MAX / 2];
    int reserve; /* A file that is either reserve_bytes long and allocated, or empty. */
    uint64_t reserve_bytes;
    pthread_mutex_t lock;
    struct buffer leftovers; /* Of struct volume_name. */
};

static void closedirp(DIR **directory)
{
    if (*directory)
        closedir(TAKE(*directory));
}

int storage_open(const char *pool_dir, uint64_t reserve_bytes, struct storage **out, struct error *err)
{
    CLEANUP(storage_freep) struct storage *storage = malloc(sizeof *storage);
    if (!storage)
        return error_no_memory(err);
    *storage = (struct storage){ .reserve = -1, .reserve_bytes = reserve_bytes, .lock = PTHREAD_MUTEX_INITIALIZER };

    struct statfs status;
    if (statfs(pool_dir, &status) < 0)
        return error_errno(err, -errno, "cannot open worker.pool_dir, %s", pool_dir);
    if (status.f_type != BTRFS_SUPER_MAGIC)
        return error_set(err, -EINVAL, "worker.pool_dir must be on btrfs, and %s is not", pool_dir);

    /* The mode of this directory is all that keeps tenants' files from the host's other users. */
    int r = text_format(storage->volumes_dir, sizeof storage->volumes_dir, "%s/volumes", pool_dir);
    if (r == 0)
        r = fs_make_directories(storage->volumes_dir, 0700);
    if (r < 0)
        return error_errno(err, r, "cannot make %s", storage->volumes_dir);

    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/reserve", pool_dir);
    storage->reserve = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (storage->reserve < 0)
        return error_errno(err, -errno, "cannot open %s", path);
    *out = TAKE(storage);
    return 0;
}

void storage_freep(struct storage **storage)
{
    if (*storage) {
        closep(&(*storage)->reserve);
        buffer_clear(&(*storage)->leftovers);
    }
    free(TAKE(*storage));
}

static uint64_t reserve_missing_bytes(const struct storage *storage)
{
    struct stat status;
    uint64_t held = fstat(storage->reserve, &status) < 0 ? 0 : (uint64_t)status.st_size;
    return held < storage->reserve_bytes ? storage->reserve_bytes - held : 0;
}

static void reserve_release(const struct storage *storage)
{
    if (ftruncate(storage->reserve, 0) == 0)
        (void)btrfs_util_sync_fd(storage->reserve);
}

/* Space that the reserve gave up does not count, and is taken back as soon as there is enough. */
static bool has_room(const struct storage *storage, uint64_t size_bytes)
{
    struct statfs status;
    uint64_t missing = reserve_missing_bytes(storage);
    if (fstatfs(storage->reserve, &status) < 0 ||
        (uint64_t)status.f_bavail * (uint64_t)status.f_bsize < size_bytes + missing + MARGIN_BYTES)
        return false;
    return missing == 0 || fallocate(storage->reserve, 0, 0, (off_t)storage->reserve_bytes) == 0;
}

static bool is_still_deleting(const struct storage *storage)
{
    CLEANUP(freep) uint64_t *pending = NULL;
    size_t count = 0;
    (void)btrfs_util_deleted_subvolumes_fd(storage->reserve, &pending, &count);
    return count > 0;
}

/* btrfs frees deleted subvolumes, and then their empty block groups, in the background. A commit starts each of those
 * and another makes the space usable, and there is no event to wait for. */
int storage_check_room(struct storage *storage, uint64_t size_bytes, struct error *err)
{
    struct deadline deadline = deadline_in(RECLAIM_WAIT_MS);
    for (int commits = 0; !has_room(storage, size_bytes); commits++) {
        if (is_still_deleting(storage))
            commits = 0;
        if (commits == RECLAIM_COMMITS || deadline_passed(deadline))
            return storage_explain(storage, -ENOSPC, err);
        (void)btrfs_util_sync_fd(storage->reserve);
        deadline_sleep(deadline_in(RECLAIM_RETRY_MS));
    }
    return 0;
}

bool storage_yield_reserve(const char *pool_dir)
{
    CLEANUP(storage_freep) struct storage *storage = NULL;
    struct stat reserve;
    if (storage_open(pool_dir, 0, &storage, &(struct error){ 0 }) < 0 || has_room(storage, 0) ||
        fstat(storage->reserve, &reserve) < 0 || reserve.st_size == 0)
        return false;
    reserve_release(storage);
    return true;
}

int storage_explain(struct storage *storage, int result, struct error *err)
{
    if (result != -ENOSPC)
        return result;
    reserve_release(storage);
    error_format(err, ERROR_CAPACITY, 0, "no space left in this host's storage pool: delete sandboxes, or enlarge it");
    return result;
}

int storage_list(const struct storage *storage, struct volume_name **out, size_t *count, struct error *err)
{
    CLEANUP(closedirp) DIR *directory = opendir(storage->volumes_dir);
    if (!directory)
        return error_errno(err, -errno, "cannot list %s", storage->volumes_dir);

    CLEANUP(buffer_clear) struct buffer names = { 0 };
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct volume_name name = { 0 };
        if (entry->d_name[0] == '.' || text_copy(name.text, sizeof name.text, entry->d_name) < 0)
            continue;
        if (buffer_append(&names, &name, sizeof name) < 0)
            return error_no_memory(err);
    }
    *count = names.size / sizeof **out;
    *out = (struct volume_name *)TAKE(names.block);
    return 0;
}

struct volume_name volume_name_new(const char *prefix)
{
    struct volume_name name = { 0 };
    id_generate(prefix, name.text);
    return name;
}

bool volume_name_equals(struct volume_name a, struct volume_name b)
{
    return strcmp(a.text, b.text) == 0;
}

char *volume_path(const struct storage *storage, struct volume_name volume, const char *file, char out[PATH_MAX])
{
    text_format(out, PATH_MAX, "%s/%s%s%s", storage->volumes_dir, volume.text, file ? "/" : "", file ? file : "");
    return out;
}

bool volume_exists(const struct storage *storage, struct volume_name volume)
{
    char path[PATH_MAX];
    return access(volume_path(storage, volume, NULL, path), F_OK) == 0;
}

int draft_start(struct draft *draft, struct volume_name name, const struct volume_name *source, struct error *err)
{
    char path[PATH_MAX];
    char source_path[PATH_MAX];
    volume_path(draft->storage, name, NULL, path);
    enum btrfs_util_error failure =
        source
            ? btrfs_util_create_snapshot(volume_path(draft->storage, *source, NULL, source_path), path, 0, NULL, NULL)
            : btrfs_util_create_subvolume(path, 0, NULL, NULL);
    if (failure)
        return storage_explain(draft->storage, error_errno(err, -errno, "cannot make the volume %s", name.text), err);
    draft->name = name;
    return 0;
}

struct volume_name draft_keep(struct draft *draft)
{
    struct volume_name name = draft->name;
    draft->name = (struct volume_name){ 0 };
    return name;
}

void draft_clear(struct draft *draft)
{
    volume_discard(draft->storage, draft_keep(draft));
}

int volume_ensure(struct storage *storage, struct volume_name volume, volume_fill_fn *fill, const void *context,
                  struct error *err)
{
    return volume_ensure_from(storage, volume, NULL, fill, context, err);
}

int volume_ensure_from(struct storage *storage, struct volume_name volume, const struct volume_name *source,
                       volume_fill_fn *fill, const void *context, struct error *err)
{
    if (volume_exists(storage, volume))
        return 0;

    char path[PATH_MAX];
    char draft_path[PATH_MAX];
    CLEANUP(draft_clear) struct draft draft = { storage };
    int r = draft_start(&draft, volume_name_new("draft_"), source, err);
    if (r == 0)
        r = fill(context, volume_path(storage, draft.name, NULL, draft_path), err);
    if (r == 0)
        r = volume_flush(storage, draft.name, err);
    if (r == 0 &&
        (rename(draft_path, volume_path(storage, volume, NULL, path)) < 0 || btrfs_util_sync_fd(storage->reserve)))
        r = error_errno(err, -errno, "cannot make the volume %s", volume.text);
    return storage_explain(storage, r, err);
}

/* Stops at the first call of `use` that returns -1. */
static int each_file(const struct storage *storage, struct volume_name volume, int (*use)(int fd))
{
    char path[PATH_MAX];
    CLEANUP(closedirp) DIR *directory = opendir(volume_path(storage, volume, NULL, path));
    if (!directory)
        return -errno;

    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_type != DT_REG)
            continue;
        CLEANUP(closep) int fd = openat(dirfd(directory), entry->d_name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 || use(fd) < 0)
            return -errno;
    }
    return 0;
}

int volume_flush(const struct storage *storage, struct volume_name volume, struct error *err)
{
    int r = each_file(storage, volume, fsync);
    return r < 0 ? error_errno(err, r, "cannot flush the volume %s", volume.text) : 0;
}

static int evict(int fd)
{
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}

void volume_evict(const struct storage *storage, struct volume_name volume)
{
    (void)each_file(storage, volume, evict);
}

static int delete_subvolume(const char *path)
{
    return btrfs_util_delete_subvolume(path, 0) && errno != ENOENT ? error_negative(-errno) : 0;
}

int volume_remove(struct storage *storage, struct volume_name volume, struct error *err)
{
    if (volume.text[0] == '\0')
        return 0;

    char path[PATH_MAX];
    int r = delete_subvolume(volume_path(storage, volume, NULL, path));
    if (r == -ENOSPC) {
        reserve_release(storage);
        r = delete_subvolume(path);
    }
    if (r == -ENOSPC) {
        LOCK_SCOPE(&storage->lock);
        (void)buffer_append(&storage->leftovers, &volume, sizeof volume);
    }
    return r < 0 ? error_errno(err, r, "cannot remove the volume %s", volume.text) : 0;
}

void volume_discard(struct storage *storage, struct volume_name volume)
{
    struct error err = { 0 };
    if (volume_remove(storage, volume, &err) < 0)
        log_warn("%s", err.message);
}

struct buffer storage_take_leftovers(struct storage *storage)
{
    LOCK_SCOPE(&storage->lock);
    struct buffer taken = storage->leftovers;
    storage->leftovers = (struct buffer){ 0 };
    return taken;
}

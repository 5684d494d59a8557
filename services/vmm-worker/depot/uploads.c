/* Files that clients upload for builds, kept unread as TENANT/TEMPLATE/KEY. */
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/depot/internal.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define TENANT_MAX_GIB 32
#define FILES_MAX 4096
/* The databases lie on the same file system. */
#define FREE_MIN_BYTES ((uint64_t)512 << 20)

struct upload_paths {
    char siblings[PATH_MAX]; /* A pattern for all of the tenant's. */
    char directory[PATH_MAX], whole[PATH_MAX], part[PATH_MAX];
};

static int find_paths(struct depot *depot, const Bus__UploadRequest *request, bool may_make, struct upload_paths *out,
                      struct error *err)
{
    if (!upload_key_is_valid(request->key))
        return error_refuse(err, ERROR_INVALID, "an upload's key is 64 hex digits in lower case");
    LOCK_SCOPE(sql_lock(depot->sql));
    CLEANUP(message_freep) Bus__OwnTemplate *template = NULL;
    CLEANUP(sql_rollbackp) struct sql *transaction = NULL;
    int r = (may_make ? store_load_or_make : store_load)(depot, request->ref, &template, err);
    if (r == 0 && !template->updated_at_ms)
        r = store_save(depot, template, &transaction, err);
    if (r < 0)
        return r;
    text_format(out->siblings, PATH_MAX, "%s/%s/*/*", depot->uploads_dir, template->tenant);
    text_format(out->directory, PATH_MAX, "%s/%s/%s", depot->uploads_dir, template->tenant, template->id);
    text_format(out->whole, PATH_MAX, "%s/%s", out->directory, request->key);
    text_format(out->part, PATH_MAX, "%s.%016" PRIx64, out->whole, request->writer);
    r = may_make ? fs_make_directories(out->directory, 0700) : 0;
    return r < 0 ? error_errno(err, r, "cannot make %s", out->directory) : 0;
}

static int check_room(const struct upload_paths *paths, size_t more_bytes, struct error *err)
{
    CLEANUP(globfree) glob_t files = { 0 };
    (void)glob(paths->siblings, GLOB_NOSORT, NULL, &files);
    uint64_t total = more_bytes;
    struct stat status;
    for (size_t i = 0; i < files.gl_pathc; i++)
        total += stat(files.gl_pathv[i], &status) == 0 ? (uint64_t)status.st_size : 0;
    if (files.gl_pathc > FILES_MAX || total > (uint64_t)TENANT_MAX_GIB << 30)
        return error_refuse(err, ERROR_TOO_LARGE, "a tenant has at most %d uploads, of %d GiB in all", FILES_MAX,
                            TENANT_MAX_GIB);
    struct statvfs disk;
    if (statvfs(paths->directory, &disk) == 0 && disk.f_bavail * disk.f_frsize < FREE_MIN_BYTES + more_bytes)
        return error_set(err, -ENOSPC, "the host has no space for the upload");
    return 0;
}

static int write_part(const struct upload_paths *paths, const Bus__UploadRequest *request, struct error *err)
{
    int r = check_room(paths, request->data.len, err);
    if (r < 0)
        return r;
    CLEANUP(closep) int fd = open(paths->part, O_WRONLY | O_CLOEXEC | (request->offset ? 0 : O_CREAT), 0600);
    /* The commit is a repeat. */
    if (fd < 0 && errno == ENOENT && request->commits && access(paths->whole, F_OK) == 0)
        return 0;
    if (fd < 0 || lseek(fd, (off_t)request->offset, SEEK_SET) < 0)
        return error_errno(err, -errno, "cannot store the upload");
    r = fd_write_all(fd, request->data.data, request->data.len, deadline_in(0));
    if (r == 0 && request->commits && (fsync(fd) < 0 || rename(paths->part, paths->whole) < 0))
        r = -errno;
    return r < 0 ? error_errno(err, r, "cannot store the upload") : 0;
}

int handle_upload_write(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    const Bus__UploadRequest *request = message;
    struct upload_paths paths;
    int r = find_paths(context, request, request->offset == 0 && !request->aborts, &paths, err);
    if (r < 0)
        return r;
    r = request->aborts ? 0 : write_part(&paths, request, err);
    if (r < 0 || request->aborts)
        (void)unlink(paths.part);
    if (r == 0)
        bus_reply(caller, NULL);
    return r;
}

static int open_upload(struct depot *depot, const Bus__UploadRequest *request, int *fd, struct error *err)
{
    struct upload_paths paths;
    if (!request->ref) {
        if (fs_sibling_program("berth-unpack", paths.whole, sizeof(paths.whole)) < 0 ||
            (*fd = open(paths.whole, O_RDONLY | O_CLOEXEC)) < 0)
            return error_set(err, -EIO, "the worker has no berth-unpack beside it");
        return 0;
    }
    int r = find_paths(depot, request, false, &paths, err);
    if (r < 0)
        return r;
    *fd = open(paths.whole, O_RDONLY | O_CLOEXEC);
    if (*fd < 0 && errno == ENOENT)
        return error_refuse(err, ERROR_NOT_FOUND, "nothing has been uploaded as %s", request->key);
    return *fd < 0 || futimens(*fd, NULL) < 0 ? error_errno(err, -errno, "cannot open the upload") : 0;
}

int handle_upload_read(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    const Bus__UploadRequest *request = message;
    CLEANUP(closep) int fd = -1;
    int r = open_upload(context, request, &fd, err);
    if (r < 0)
        return r;
    size_t wanted = MIN(request->max_bytes, UPLOAD_CHUNK_BYTES);
    CLEANUP(freep) uint8_t *bytes = malloc(wanted + 1);
    if (!bytes)
        return error_no_memory(err);
    struct stat status;
    ssize_t size = pread(fd, bytes, wanted, (off_t)request->offset);
    if (size < 0 || fstat(fd, &status) < 0)
        return error_errno(err, -errno, "cannot read the upload");

    Bus__UploadPart part = BUS__UPLOAD_PART__INIT;
    part.data = (ProtobufCBinaryData){ (size_t)size, bytes };
    part.size_bytes = (uint64_t)status.st_size;
    bus_reply(caller, &part.base);
    return 0;
}

void uploads_prune(const struct depot *depot, const Bus__OwnTemplate *template, uint64_t before_ms)
{
    char directory[PATH_MAX], pattern[PATH_MAX];
    text_format(directory, sizeof(directory), "%s/%s/%s", depot->uploads_dir, template ? template->tenant : "*",
                template ? template->id : "*");
    text_format(pattern, sizeof(pattern), "%s/*", directory);
    CLEANUP(globfree) glob_t files = { 0 };
    (void)glob(pattern, GLOB_NOSORT, NULL, &files);
    struct stat status;
    for (size_t i = 0; i < files.gl_pathc; i++)
        if (stat(files.gl_pathv[i], &status) == 0 && (uint64_t)status.st_mtime * 1000 < before_ms)
            (void)unlink(files.gl_pathv[i]);
    if (before_ms == UINT64_MAX)
        (void)rmdir(directory);
}

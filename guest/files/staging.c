#include "guest/files/staging.h"

#include "guest/files/labels.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/guest_link.h"
#include "lib/random.h"
#include "lib/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/vfs.h>

#define DEFAULT_PERMISSIONS 0644

static int expect_regular(const char *path, const struct stat *status, struct error *err)
{
    if (S_ISDIR(status->st_mode))
        return error_set(err, -EISDIR, "%s is a directory", path);
    return S_ISREG(status->st_mode) ? 0 : error_set(err, -EINVAL, "%s is not a regular file", path);
}

int regular_file_open(const char *path, int flags, int *fd, struct stat *status, struct error *err)
{
    if (stat(path, status) < 0)
        return error_errno(err, -errno, "cannot open %s", path);
    int r = expect_regular(path, status, err);
    if (r < 0)
        return r;
    /* It may have been swapped since. */
    CLEANUP(closep) int opened = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (opened < 0 || fstat(opened, status) < 0)
        return error_errno(err, -errno, "cannot open %s", path);
    r = expect_regular(path, status, err);
    if (r >= 0)
        *fd = take_fd(&opened);
    return r;
}

int staging_open(struct staging *staging, int *fd, struct error *err)
{
    char *path = staging->place.path;
    char directory[PATH_MAX];
    struct stat status;
    if (stat(path, &status) == 0) {
        int r = expect_regular(path, &status, err);
        if (r < 0)
            return r;
        if (realpath(path, directory))
            (void)text_copy(path, PATH_MAX, directory);
    } else if (errno != ENOENT) {
        return error_errno(err, -errno, "cannot write %s", path);
    }

    /* Missing parents are made only at the commit. Until then the nearest that exists serves. */
    int opened;
    (void)text_copy(directory, sizeof(directory), path);
    do {
        path_cut_to_parent(directory);
        opened = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    } while (opened < 0 && errno == ENOENT && staging->makes_parents && directory[1]);
    if (opened < 0)
        return error_errno(err, -errno, "cannot write %s", path);
    *fd = opened;
    return 0;
}

static int make_target(const struct staging *staging, int *fd, struct error *err)
{
    int r = staging->makes_parents ? place_make_parents(&staging->place, err) : 0;
    if (r < 0)
        return r;
    *fd = open(staging->place.path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, DEFAULT_PERMISSIONS);
    return *fd < 0 ? error_errno(err, -errno, "cannot write %s", staging->place.path) : 0;
}

int staging_open_target(const struct staging *staging, const Guest__FileOpen *request, int *fd, struct error *err)
{
    const struct place *place = &staging->place;
    struct stat status;
    int r = regular_file_open(place->path, O_WRONLY | O_TRUNC, fd, &status, err);
    bool is_new = r == -ENOENT;
    if (is_new)
        r = make_target(staging, fd, err);
    if (r < 0)
        return r;
    if ((is_new || place->is_user_named) && fchown(*fd, place->uid, place->gid) < 0)
        return error_errno(err, -errno, "cannot give away %s", place->path);
    r = labels_replace(*fd, request->labels, request->n_labels);
    return r < 0 ? error_errno(err, r, "cannot set the metadata of %s", place->path) : 0;
}

/* An upload must not use up the blocks that are kept back for root. */
static int check_space(int fd, uint64_t size_bytes)
{
    struct statfs space;
    if (fstatfs(fd, &space) < 0)
        return -errno;
    return space.f_blocks && space.f_bavail * (uint64_t)space.f_bsize < size_bytes ? -ENOSPC : 0;
}

int staging_write(const struct staging *staging, int fd, uint64_t offset, struct span bytes, struct error *err)
{
    int r = check_space(fd, bytes.size);
    for (size_t done = 0; r >= 0 && done < bytes.size;) {
        ssize_t size = pwrite(fd, bytes.data + done, bytes.size - done, (off_t)(offset + done));
        if (size < 0)
            r = -errno;
        else
            done += (size_t)size;
    }
    return r < 0 ? error_errno(err, r, "cannot write %s", staging->place.path) : 0;
}

static int copy_content(int from, int to)
{
    CLEANUP(freep) uint8_t *block = malloc(GUEST_CHUNK_BYTES);
    if (!block)
        return -ENOMEM;
    for (;;) {
        ssize_t size = read(from, block, GUEST_CHUNK_BYTES);
        if (size <= 0)
            return size < 0 ? -errno : 0;
        int r = fd_write_all(to, block, (size_t)size, deadline_in(0));
        if (r < 0)
            return r;
    }
}

static int append_to_target(const char *path, int staged_fd, struct error *err)
{
    /* Otherwise two large appends to one file would interleave. */
    static pthread_mutex_t appending = PTHREAD_MUTEX_INITIALIZER;
    LOCK_SCOPE(&appending);

    CLEANUP(closep) int fd = -1;
    struct stat before;
    int r = regular_file_open(path, O_WRONLY | O_APPEND, &fd, &before, err);
    if (r < 0)
        return r;
    r = copy_content(staged_fd, fd);
    if (r < 0 && ftruncate(fd, before.st_size) < 0)
        return error_errno(err, r, "appended only a part to %s", path);
    return r < 0 ? error_errno(err, r, "cannot append to %s", path) : 0;
}

/* A file that is replaced keeps its owner, unless the call named one. */
static int set_attributes(const struct staging *staging, int fd)
{
    const struct place *place = &staging->place;
    struct stat old;
    bool exists = stat(place->path, &old) == 0;
    bool keeps_owner = exists && !place->is_user_named;
    mode_t mode = exists ? old.st_mode : DEFAULT_PERMISSIONS;
    if (staging->permissions)
        mode = staging->permissions;
    /* In this order, because a change of owner clears the set-ID bits. */
    if (fchown(fd, keeps_owner ? old.st_uid : place->uid, keeps_owner ? old.st_gid : place->gid) < 0)
        return -errno;
    return fchmod(fd, mode & ALLPERMS) < 0 ? -errno : 0;
}

static int give_name(int fd, const char *path)
{
    return linkat(fd, "", AT_FDCWD, path, AT_EMPTY_PATH) < 0 ? -errno : 0;
}

/* A link cannot replace a file, but a rename can. */
static int replace_target(const char *path, int fd)
{
    char directory[PATH_MAX];
    char temporary[PATH_MAX];
    (void)text_copy(directory, sizeof(directory), path);
    path_cut_to_parent(directory);
    int r = text_format(temporary, sizeof(temporary), "%s/" STAGING_NAME_PREFIX "%" PRIx64, directory, random_u64());
    if (r >= 0)
        r = give_name(fd, temporary);
    if (r >= 0 && rename(temporary, path) < 0) {
        r = -errno;
        (void)unlink(temporary);
    }
    return r;
}

int staging_commit(const struct staging *staging, int fd, struct error *err)
{
    const char *path = staging->place.path;
    if (staging->is_in_place)
        return 0;
    int r = set_attributes(staging, fd);
    if (r >= 0)
        r = give_name(fd, path);
    if (r == -ENOENT && staging->makes_parents) {
        r = place_make_parents(&staging->place, err);
        if (r < 0)
            return r;
        r = give_name(fd, path);
    }
    if (r == -EEXIST && staging->appends)
        return append_to_target(path, fd, err);
    if (r == -EEXIST)
        r = replace_target(path, fd);
    return r < 0 ? error_errno(err, r, "cannot write %s", path) : 0;
}

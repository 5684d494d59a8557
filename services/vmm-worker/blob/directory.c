/* Objects as files. */
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "services/vmm-worker/blob/objects.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

/* A removal of the last file in a directory takes that away, perhaps from under a write. */
#define RENAME_ATTEMPTS 8

struct directory {
    struct objects objects;
    char root[PATH_MAX / 2];
    bool is_operators;
};

static char *path_of(const struct directory *directory, const char *name, char out[PATH_MAX])
{
    text_format(out, PATH_MAX, "%s/%s", directory->root, name);
    return out;
}

static int fail(const struct directory *directory, int code, const char *verb, const char *name, struct error *err)
{
    return error_refuse(err, ERROR_UNAVAILABLE, "the blob store in %s cannot %s %s: %s", directory->root, verb, name,
                        strerror(-code));
}

static int check_root(const struct directory *directory, struct error *err)
{
    if (!directory->is_operators || access(directory->root, F_OK) == 0)
        return 0;
    return fail(directory, -errno, "find", "its directory", err);
}

/* Cuts the path to its parent. False once that is outside the store. */
static bool go_up(const struct directory *directory, char *path)
{
    *strrchr(path, '/') = '\0';
    return strlen(path) >= strlen(directory->root);
}

static int get_object(struct objects *objects, const char *name, size_t max_bytes, struct buffer *out,
                      struct deadline deadline, struct error *err)
{
    (void)deadline;
    const struct directory *directory = (struct directory *)objects;
    char path[PATH_MAX];
    char *bytes = NULL;
    size_t size = 0;
    int r = fs_read(path_of(directory, name, path), max_bytes, &bytes, &size);
    if (r == -ENOENT && check_root(directory, err) < 0)
        return -EIO;
    if (r < 0) {
        int failure = fail(directory, r, "read", name, err);
        return r == -ENOENT || r == -EFBIG ? r : failure;
    }
    buffer_clear(out);
    *out = (struct buffer){ (uint8_t *)bytes, size, (uint8_t *)bytes, size };
    return 0;
}

static int move_into_place(const struct directory *directory, const char *temporary, const char *name)
{
    char path[PATH_MAX];
    for (int attempt = 1; rename(temporary, path_of(directory, name, path)) < 0; attempt++) {
        if (errno != ENOENT || attempt == RENAME_ATTEMPTS)
            return -errno;
        go_up(directory, path);
        int r = fs_make_directories(path, 0700);
        if (r < 0 && r != -ENOENT)
            return r;
    }
    while (go_up(directory, path)) {
        CLEANUP(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
            return -errno;
    }
    return 0;
}

static int put_object(struct objects *objects, const char *name, struct span bytes, struct deadline deadline,
                      struct error *err)
{
    const struct directory *directory = (struct directory *)objects;
    char temporary[PATH_MAX];
    int r = check_root(directory, err);
    if (r < 0)
        return r;
    r = fs_make_directories(path_of(directory, OBJECTS_UNFINISHED, temporary), 0700);
    CLEANUP(closep) int fd = mkostemp(path_of(directory, OBJECTS_UNFINISHED "/XXXXXX", temporary), O_CLOEXEC);
    if (fd < 0)
        return fail(directory, r < 0 ? r : -errno, "write", name, err);

    r = fd_write_all(fd, bytes.data, bytes.size, deadline);
    if (r == 0)
        r = fdatasync(fd) < 0 ? -errno : move_into_place(directory, temporary, name);
    if (r == 0)
        return 0;
    unlink(temporary);
    return fail(directory, r, "write", name, err);
}

static int has_object(struct objects *objects, const char *name, struct deadline deadline, struct error *err)
{
    (void)deadline;
    const struct directory *directory = (struct directory *)objects;
    char path[PATH_MAX];
    if (access(path_of(directory, name, path), F_OK) == 0)
        return 1;
    return errno == ENOENT ? check_root(directory, err) : fail(directory, -errno, "look for", name, err);
}

static int remove_object(struct objects *objects, const char *name, struct deadline deadline, struct error *err)
{
    (void)deadline;
    const struct directory *directory = (struct directory *)objects;
    char path[PATH_MAX];
    if (unlink(path_of(directory, name, path)) < 0)
        return errno == ENOENT ? check_root(directory, err) : fail(directory, -errno, "remove", name, err);
    while (go_up(directory, path) && strchr(path + strlen(directory->root) + 1, '/') && rmdir(path) == 0)
        continue;
    return 0;
}

static void fts_closep(FTS **walk)
{
    if (*walk)
        fts_close(TAKE(*walk));
}

static int list_objects(struct objects *objects, const char *name, object_visit_fn *visit, void *context,
                        struct deadline deadline, struct error *err)
{
    const struct directory *directory = (struct directory *)objects;
    char path[PATH_MAX];
    CLEANUP(fts_closep)
    FTS *walk = fts_open((char *[]){ path_of(directory, name, path), NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    int r = walk ? check_root(directory, err) : fail(directory, -errno, "list", name, err);
    while (r >= 0) {
        errno = 0;
        const FTSENT *found = fts_read(walk);
        int problem = deadline_passed(deadline) ? ETIMEDOUT : found ? found->fts_errno : errno;
        if (problem && problem != ENOENT)
            return fail(directory, -problem, "list", name, err);
        if (!found)
            return 0;
        if (found->fts_info != FTS_F)
            continue;
        struct timespec time = found->fts_statp->st_mtim;
        struct object_entry entry = { found->fts_path + strlen(directory->root) + 1,
                                      (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000 };
        r = visit(context, &entry, err);
    }
    return r;
}

static void free_directory(struct objects *objects)
{
    free(objects);
}

int directory_open(const char *path, bool is_operators, struct objects **out, struct error *err)
{
    CLEANUP(freep) struct directory *directory = malloc(sizeof *directory);
    if (!directory)
        return error_no_memory(err);
    *directory = (struct directory){
        .objects = { get_object, put_object, has_object, remove_object, list_objects, free_directory },
        .is_operators = is_operators,
    };
    if (text_copy(directory->root, sizeof directory->root, path) < 0)
        return error_refuse(err, ERROR_INVALID, "the blob store's path is too long");
    *out = &TAKE(directory)->objects;
    return 0;
}

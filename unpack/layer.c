#include "unpack/layer.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <fts.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

#define WHITEOUT ".wh."
#define OPAQUE ".wh..opq"

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void names_freep(void **names)
{
    tdestroy(*names, free);
}

/* Adds the name and the directories above it. */
static int names_add(void **names, const char *name, struct error *err)
{
    char path[PATH_MAX];
    (void)text_copy(path, sizeof(path), name);
    while (*path && !tfind(path, names, compare)) {
        char *copy = strdup(path);
        if (!copy || !tsearch(copy, names, compare)) {
            free(copy);
            return error_no_memory(err);
        }
        char *slash = strrchr(path, '/');
        *(slash ? slash : path) = '\0';
    }
    return 0;
}

/* A whiteout hides only what lower layers put there, wherever it comes among this layer's `own` entries. */
static int remove_lower(const char *name, bool keeps_top, void *const *own, struct error *err)
{
    char top[PATH_MAX + 4];
    /* With a final dot, a top that is a link to a directory is followed. */
    (void)text_format(top, sizeof(top), keeps_top ? "/%s/." : "/%s", name);
    FTS *tree = fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!tree)
        return error_errno(err, -errno, "cannot look into %s", top);
    int r = 0;
    for (FTSENT *entry; r == 0 && (entry = fts_read(tree));) {
        char clean[PATH_MAX];
        if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS || (keeps_top && entry->fts_level == 0) ||
            (context_path_clean(entry->fts_path, clean) == 0 && tfind(clean, own, compare)))
            continue;
        (void)fts_set(tree, entry, FTS_SKIP);
        r = fs_remove_tree(entry->fts_path);
    }
    fts_close(tree);
    return r < 0 ? error_errno(err, r, "cannot remove /%s", name) : 0;
}

static int apply_whiteout(const char *name, const char *last, void **own, struct error *err)
{
    const char *hidden = last + strlen(WHITEOUT);
    bool is_opaque = strcmp(hidden, OPAQUE) == 0;
    if (!*hidden || strcmp(hidden, ".") == 0 || strcmp(hidden, "..") == 0)
        return error_set(err, -EXDEV, "the whiteout \"%.200s\" names no file", name);
    char path[PATH_MAX];
    (void)text_format(path, sizeof(path), "%.*s%s", (int)(last - name), name, is_opaque ? "" : hidden);
    return remove_lower(path, is_opaque, own, err);
}

static int apply_entry(struct tar *tar, void **own, struct error *err)
{
    const char *name = tar->name;
    const char *last = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
    if (!*name)
        return 0;
    if (text_after(last, WHITEOUT))
        return apply_whiteout(name, last, own, err);
    const char *target = archive_entry_symlink(tar->entry);
    if (target && context_link_escapes(name, target))
        return error_set(err, -EXDEV, "the entry \"%.200s\" is a link to \"%.200s\", which lies outside", name, target);

    struct stat old;
    bool replaces = lstat(name, &old) == 0 && !(S_ISDIR(old.st_mode) && tar_is_directory(tar));
    int r = replaces ? fs_remove_tree(name) : 0;
    if (r < 0)
        return error_errno(err, r, "cannot replace /%s", name);
    r = tar_write(tar, name, tar->link, err);
    return r < 0 ? r : names_add(own, name, err);
}

static int apply_entries(int fd, struct sha256_ctx *hash, struct error *err)
{
    CLEANUP(tar_freep) struct tar *tar = NULL;
    CLEANUP(names_freep) void *own = NULL;
    int r = tar_open(fd, hash, &tar, err);
    while (r == 0 && (r = tar_next(tar, err)) > 0)
        r = apply_entry(tar, &own, err);
    return r < 0 ? r : tar_finish(tar, err);
}

int layer_apply(const char *directory, int fd, struct sha256_ctx *hash, struct error *err)
{
    CLEANUP(closep) int root = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || chdir(directory) < 0 || chroot(".") < 0)
        return error_errno(err, -errno, "cannot enter %s", directory);
    int r = apply_entries(fd, hash, err);
    if (fchdir(root) < 0 || chroot(".") < 0)
        return error_errno(err, -errno, "cannot leave %s", directory);
    return r;
}

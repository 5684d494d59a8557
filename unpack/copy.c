#include "unpack/copy.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"
#include "unpack/account.h"
#include "unpack/tar.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define SPOOL_PATH "/.berth-added"

struct copy {
    const Bus__Step *step;
    const char *destination;
    bool is_into_directory;
    struct owner owner;
    int mode; /* -1 keeps each entry's. */
    size_t lone_files;
    char made[PATH_MAX]; /* The last directory that was made sure of. */
};

static bool is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int copy_init(struct copy *copy, const Bus__Step *step, struct error *err)
{
    const char *destination = step->words[step->n_words - 1];
    const char *last = last_part(destination);
    *copy = (struct copy){ .step = step,
                           .destination = destination,
                           .is_into_directory = !*last || strcmp(last, ".") == 0 || is_directory(destination),
                           .mode = *step->mode ? (int)strtol(step->mode, NULL, 8) : -1 };
    if (strlen(step->mode) > 4 || step->mode[strspn(step->mode, "01234567")])
        return error_set(err, -EINVAL, "the mode \"%s\" is not up to four octal digits", step->mode);
    return owner_find(step->user, &copy->owner, err);
}

/* `below` is what follows the source in the entry's name. */
static int place_of(const struct copy *copy, const char *name, const char *below, char out[PATH_MAX], struct error *err)
{
    const char *rest = *below ? below : copy->is_into_directory ? last_part(name) : "";
    const char *slash = *rest && *last_part(copy->destination) ? "/" : "";
    if (text_format(out, PATH_MAX, "%s%s%s", copy->destination, slash, rest) < 0)
        return error_set(err, -ENAMETOOLONG, "the path for \"%.200s\" is too long", name);
    return 0;
}

static int make_parents(struct copy *copy, const char *path, struct error *err)
{
    char parent[PATH_MAX];
    (void)text_format(parent, sizeof(parent), "%.*s", (int)(last_part(path) - path), path);
    int r = strcmp(parent, copy->made) == 0 ? 0 : owner_make_directories(copy->owner, parent, err);
    (void)text_copy(copy->made, sizeof(copy->made), parent);
    return r;
}

static int put_entry(struct copy *copy, struct tar *tar, const char *path, const char *link, bool keeps_owner,
                     struct error *err)
{
    /* One that exists keeps its owner and mode, and a link to one stays a link. */
    if (tar_is_directory(tar) && is_directory(path))
        return 0;
    if (!keeps_owner) {
        archive_entry_set_uid(tar->entry, copy->owner.uid);
        archive_entry_set_gid(tar->entry, copy->owner.gid);
    }
    if (copy->mode >= 0)
        archive_entry_set_perm(tar->entry, (mode_t)copy->mode);
    int r = make_parents(copy, path, err);
    return r < 0 ? r : tar_write(tar, path, link, err);
}

/* Returns 1 if the file was an archive, and has been unpacked. */
static int unpack_spool(const struct copy *outer, struct error *err)
{
    CLEANUP(closep) int fd = open(SPOOL_PATH, O_RDONLY | O_CLOEXEC);
    CLEANUP(tar_freep) struct tar *tar = NULL;
    int r = tar_open(fd, NULL, &tar, err);
    if (r == 0)
        r = tar_next(tar, err);
    if (r == 0 || r == -EBADMSG)
        return 0;

    struct copy copy = *outer;
    for (; r > 0; r = r < 0 ? r : tar_next(tar, err)) {
        char path[PATH_MAX], link[PATH_MAX];
        r = place_of(&copy, tar->name, tar->name, path, err);
        if (r == 0)
            r = place_of(&copy, tar->link, tar->link, link, err);
        if (r == 0)
            r = put_entry(&copy, tar, path, link, !*copy.step->user, err);
    }
    if (r == 0)
        r = tar_finish(tar, err);
    return r < 0 ? r : 1;
}

static int put_lone_file(struct copy *copy, struct tar *tar, const char *path, const char *link, struct error *err)
{
    bool may_unpack = copy->step->unpacks && !*tar->link && archive_entry_filetype(tar->entry) == AE_IFREG;
    int r = may_unpack ? put_entry(copy, tar, SPOOL_PATH, link, false, err) : 0;
    if (r == 0 && may_unpack)
        r = unpack_spool(copy, err);
    if (r != 0)
        return r < 0 ? r : fs_remove_tree(SPOOL_PATH);

    if (!copy->is_into_directory && ++copy->lone_files > 1)
        return error_set(err, -ENOTDIR, "with more than one file to copy, the destination must end in a slash");
    if (!may_unpack)
        return put_entry(copy, tar, path, link, false, err);
    r = make_parents(copy, path, err);
    return r == 0 && rename(SPOOL_PATH, path) < 0 ? error_errno(err, -errno, "cannot write %s", path) : r;
}

/* Marks each source that takes the name. Gives what follows the last of them, or NULL. */
static const char *match_sources(const Bus__Step *step, const char *name, bool *is_found)
{
    const char *below = NULL;
    for (size_t i = 0; i + 1 < step->n_words; i++)
        if (context_path_matches(step->words[i], name, &below) && is_found)
            is_found[i] = true;
    return below;
}

static int copy_entry(struct copy *copy, struct tar *tar, bool *is_found, struct error *err)
{
    const char *below = match_sources(copy->step, tar->name, is_found);
    if (!below)
        return 0;
    if (!*below && tar_is_directory(tar))
        return owner_make_directories(copy->owner, copy->destination, err);
    const char *link_below = *tar->link ? match_sources(copy->step, tar->link, NULL) : "";
    if (!link_below)
        return error_set(err, -ENOENT, "\"%.200s\" is a hard link to a file that is not copied", tar->name);

    char path[PATH_MAX], link[PATH_MAX];
    int r = place_of(copy, tar->name, below, path, err);
    if (r == 0)
        r = place_of(copy, tar->link, link_below, link, err);
    if (r < 0)
        return r;
    return *below ? put_entry(copy, tar, path, link, false, err) : put_lone_file(copy, tar, path, link, err);
}

/* A pattern may match nothing, so long as another source does. */
static int check_found(const Bus__Step *step, const bool *is_found, struct error *err)
{
    bool has_any = memchr(is_found, true, step->n_words);
    for (size_t i = 0; i + 1 < step->n_words; i++)
        if (!is_found[i] && *step->words[i] && (!has_any || !strpbrk(step->words[i], "*?[")))
            return error_set(err, -ENOENT, "the build's context has no \"%s\"", step->words[i]);
    return 0;
}

int copy_sources(const Bus__Step *step, int fd, struct error *err)
{
    struct copy copy;
    CLEANUP(tar_freep) struct tar *tar = NULL;
    CLEANUP(freep) bool *is_found = calloc(step->n_words, sizeof(*is_found));
    int r = is_found ? copy_init(&copy, step, err) : error_no_memory(err);
    if (r == 0)
        r = tar_open(fd, NULL, &tar, err);
    while (r == 0 && (r = tar_next(tar, err)) > 0)
        r = copy_entry(&copy, tar, is_found, err);
    if (r == 0)
        r = tar_finish(tar, err);
    return r < 0 ? r : check_found(step, is_found, err);
}

int copy_text(const Bus__Step *step, struct error *err)
{
    struct copy copy;
    char path[PATH_MAX];
    int r = copy_init(&copy, step, err);
    if (r == 0)
        r = place_of(&copy, step->words[0], "", path, err);
    if (r == 0)
        r = make_parents(&copy, path, err);
    if (r < 0)
        return r;
    r = fs_replace(path, step->words[1], strlen(step->words[1]), 0600);
    if (r == 0 &&
        (chown(path, copy.owner.uid, copy.owner.gid) < 0 || chmod(path, copy.mode < 0 ? 0644 : (mode_t)copy.mode) < 0))
        r = -errno;
    return r < 0 ? error_errno(err, r, "cannot write %s", path) : 0;
}

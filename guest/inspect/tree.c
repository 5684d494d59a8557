#include "guest/inspect/tree.h"

#include "guest/files/path.h"
#include "guest/inspect/content.h"
#include "guest/inspect/verdicts.h"
#include "lib/cleanup.h"
#include "lib/helper_link.h"
#include "lib/text.h"
#include "proto/helper.pb-c.h"

#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <string.h>

struct walk {
    const struct pair *pair;
    struct verdicts verdicts;
    /* The root is the empty path. */
    char only[PATH_MAX], path[PATH_MAX];
    size_t only_length, length;
    struct buffer *changes;
    struct error *err;
};

struct listing {
    struct dirent **entries;
    size_t count;
};

static int compare_path(struct walk *walk, bool is_in_from, bool is_in_to);

static const char *absolute_path(const struct walk *walk)
{
    return walk->length ? walk->path : "/";
}

static const char *relative_path(const struct walk *walk)
{
    return walk->length ? walk->path + 1 : ".";
}

/* The drives cannot change, so even a name that has vanished is damage. */
static int fail_to_read(const struct walk *walk, int code)
{
    if (code == -ENOMEM)
        return error_set(walk->err, code, "%.200s is too large to compare", absolute_path(walk));
    return error_errno(walk->err, code, "a file system is damaged: cannot read %.160s", absolute_path(walk));
}

static Helper__Change__Type type_of(mode_t mode)
{
    if (S_ISREG(mode))
        return HELPER__CHANGE__TYPE__FILE;
    if (S_ISDIR(mode))
        return HELPER__CHANGE__TYPE__DIRECTORY;
    return S_ISLNK(mode) ? HELPER__CHANGE__TYPE__SYMLINK : HELPER__CHANGE__TYPE__OTHER;
}

static int report(struct walk *walk, Helper__Change__Kind kind, const struct stat *status)
{
    const char *path = absolute_path(walk);
    Helper__Change change = HELPER__CHANGE__INIT;
    change.path = (ProtobufCBinaryData){ strlen(path), (uint8_t *)path };
    change.kind = kind;
    change.type = type_of(status->st_mode);
    change.size_bytes = S_ISDIR(status->st_mode) ? 0 : (uint64_t)status->st_size;

    size_t size = helper__change__get_packed_size(&change);
    if (walk->changes->size + CHANGE_PREFIX_BYTES + size > CHANGES_MAX_BYTES)
        return error_set(walk->err, -EFBIG, "the list of changes is larger than %zu MiB: narrow it with a path",
                         CHANGES_MAX_BYTES >> 20);
    uint8_t *record = buffer_reserve(walk->changes, CHANGE_PREFIX_BYTES + size);
    if (!record)
        return error_no_memory(walk->err);
    record[0] = (uint8_t)(size >> 8);
    record[1] = (uint8_t)size;
    buffer_commit(walk->changes, CHANGE_PREFIX_BYTES + helper__change__pack(&change, record + CHANGE_PREFIX_BYTES));
    return 0;
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int order_by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int listing_read(struct listing *listing, const struct walk *walk, const struct drive *drive)
{
    int count = scandirat(drive->root, relative_path(walk), &listing->entries, is_child, order_by_name);
    if (count < 0)
        return fail_to_read(walk, -errno);
    listing->count = (size_t)count;
    return 0;
}

static void listing_clear(struct listing *listing)
{
    while (listing->count > 0)
        free(listing->entries[--listing->count]);
    free(listing->entries);
}

static bool leads_to_wanted(const struct walk *walk, const char *name)
{
    if (walk->length >= walk->only_length)
        return true;
    const char *rest = text_after(walk->only + walk->length + 1, name);
    return rest && (*rest == '/' || *rest == '\0');
}

static int compare_untouched_directory(struct walk *walk);

/* The two have the same name. One may be NULL. */
static int compare_child(struct walk *walk, const struct dirent *from, const struct dirent *to)
{
    assert(from || to);
    const char *name = (to ? to : from)->d_name;
    enum inode_verdict verdict =
        from && to && from->d_ino == to->d_ino ? verdicts_get(&walk->verdicts, to->d_ino) : INODE_SUSPECT;
    if (verdict == INODE_UNTOUCHED || !leads_to_wanted(walk, name))
        return 0;

    size_t parent_length = walk->length;
    if (text_format(walk->path + parent_length, sizeof(walk->path) - parent_length, "/%s", name) < 0)
        return error_set(walk->err, -ENAMETOOLONG, "a path is longer than %d bytes: %.160s...", PATH_MAX - 1,
                         walk->path);
    walk->length += 1 + strlen(name);
    int r = verdict == INODE_UNTOUCHED_DIRECTORY ? compare_untouched_directory(walk) : compare_path(walk, from, to);
    walk->length = parent_length;
    walk->path[parent_length] = '\0';
    return r;
}

static int compare_untouched_directory(struct walk *walk)
{
    CLEANUP(listing_clear) struct listing both = { 0 };
    int r = listing_read(&both, walk, walk->pair->to);
    for (size_t i = 0; r == 0 && i < both.count; i++)
        r = compare_child(walk, both.entries[i], both.entries[i]);
    return r;
}

static int compare_children(struct walk *walk, bool is_in_from, bool is_in_to)
{
    CLEANUP(listing_clear) struct listing from = { 0 };
    CLEANUP(listing_clear) struct listing to = { 0 };
    int r = is_in_from ? listing_read(&from, walk, walk->pair->from) : 0;
    if (r == 0 && is_in_to)
        r = listing_read(&to, walk, walk->pair->to);

    for (size_t i = 0, j = 0; r == 0 && (i < from.count || j < to.count);) {
        int order = i == from.count ? 1 : j == to.count ? -1 : strcmp(from.entries[i]->d_name, to.entries[j]->d_name);
        r = compare_child(walk, order <= 0 ? from.entries[i] : NULL, order >= 0 ? to.entries[j] : NULL);
        i += order <= 0;
        j += order >= 0;
    }
    return r;
}

static int report_difference(struct walk *walk, const struct stat *from, const struct stat *to)
{
    if (!from)
        return report(walk, HELPER__CHANGE__KIND__ADDED, to);
    if (!to)
        return report(walk, HELPER__CHANGE__KIND__REMOVED, from);
    int r = content_differs(walk->pair, relative_path(walk), from, to);
    if (r < 0)
        return fail_to_read(walk, r);
    return r ? report(walk, HELPER__CHANGE__KIND__MODIFIED, to) : 0;
}

static int compare_path(struct walk *walk, bool is_in_from, bool is_in_to)
{
    struct stat from = { 0 }, to = { 0 };
    if ((is_in_from && fstatat(walk->pair->from->root, relative_path(walk), &from, AT_SYMLINK_NOFOLLOW) < 0) ||
        (is_in_to && fstatat(walk->pair->to->root, relative_path(walk), &to, AT_SYMLINK_NOFOLLOW) < 0))
        return fail_to_read(walk, -errno);

    bool is_wanted = walk->length >= walk->only_length;
    int r = is_wanted ? report_difference(walk, is_in_from ? &from : NULL, is_in_to ? &to : NULL) : 0;
    return r < 0 ? r : compare_children(walk, S_ISDIR(from.st_mode), S_ISDIR(to.st_mode));
}

static void walk_clear(struct walk *walk)
{
    verdicts_clear(&walk->verdicts);
}

int tree_compare(const struct pair *pair, const char *only, struct buffer *changes, struct error *err)
{
    CLEANUP(walk_clear) struct walk walk = { .pair = pair, .changes = changes, .err = err };
    int r = path_from_home(only, "/", walk.only, err);
    if (r < 0)
        return r;
    walk.only_length = strcmp(walk.only, "/") == 0 ? 0 : strlen(walk.only);
    verdicts_reach(&walk.verdicts, pair);
    return compare_path(&walk, true, true);
}

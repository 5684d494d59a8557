#include "guest/watch/notifier.h"

#include "guest/files/staging.h"
#include "guest/files/walk.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>
#include <sys/inotify.h>

#define DIRECTORIES_MAX 32768
#define WATCHED_EVENTS                                                                                                 \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF | IN_EXCL_UNLINK)

static const struct {
    uint32_t mask;
    Guest__FileEvent__Kind kind;
} event_kinds[] = {
    { IN_CREATE | IN_MOVED_TO, GUEST__FILE_EVENT__KIND__CREATED },
    { IN_MODIFY, GUEST__FILE_EVENT__KIND__MODIFIED },
    { IN_DELETE | IN_DELETE_SELF, GUEST__FILE_EVENT__KIND__REMOVED },
    { IN_MOVED_FROM | IN_MOVE_SELF, GUEST__FILE_EVENT__KIND__RENAMED },
    { IN_ATTRIB, GUEST__FILE_EVENT__KIND__CHMOD },
};

struct watched {
    int descriptor;
    char *path;
};

struct notifier {
    int fd;
    bool is_recursive;
    /* A file is watched through its directory, so that the watch outlives a replacement. NULL for a directory. */
    char *only_name;
    int top_descriptor;
    struct watched *watched; /* By descriptor: the kernel gives them out in rising order. */
    size_t count;
    uint32_t upload_cookie;
    notifier_event_fn *report;
    void *context;
};

static int compare_descriptors(const void *descriptor, const void *watched)
{
    return *(const int *)descriptor - ((const struct watched *)watched)->descriptor;
}

static struct watched *find_watched(const struct notifier *notifier, int descriptor)
{
    if (!notifier->count)
        return NULL;
    return bsearch(&descriptor, notifier->watched, notifier->count, sizeof(struct watched), compare_descriptors);
}

/* Returns the descriptor, or a negative errno. */
static int add_directory(struct notifier *notifier, const char *path)
{
    if (notifier->count == DIRECTORIES_MAX)
        return -ENOSPC;
    struct watched *watched = reallocarray(notifier->watched, notifier->count + 1, sizeof(*watched));
    if (!watched)
        return -ENOMEM;
    notifier->watched = watched;
    CLEANUP(freep) char *copy = strdup(path);
    if (!copy)
        return -ENOMEM;
    int descriptor = inotify_add_watch(notifier->fd, path, WATCHED_EVENTS | IN_ONLYDIR);
    if (descriptor < 0)
        return -errno;
    if (!find_watched(notifier, descriptor))
        watched[notifier->count++] = (struct watched){ descriptor, TAKE(copy) };
    return descriptor;
}

/* What is already in a new directory was made before it could be watched, and is reported here. */
static int add_tree(struct notifier *notifier, const char *path)
{
    CLEANUP(walk_closep) FTS *walk = walk_open(path, FTS_NOSTAT | FTS_XDEV);
    if (!walk)
        return -errno;
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        int r = entry->fts_info == FTS_D ? add_directory(notifier, entry->fts_path) : 0;
        if (r == -ENOSPC || r == -ENOMEM)
            return r;
        if (notifier->report && entry->fts_level > FTS_ROOTLEVEL && entry->fts_info != FTS_DP)
            notifier->report(notifier->context, GUEST__FILE_EVENT__KIND__CREATED, entry->fts_path);
    }
    return 0;
}

static void remove_tree(struct notifier *notifier, const char *path)
{
    size_t kept = 0;
    for (size_t i = 0; i < notifier->count; i++) {
        struct watched watched = notifier->watched[i];
        const char *rest = text_after(watched.path, path);
        if (rest && (!*rest || *rest == '/')) {
            (void)inotify_rm_watch(notifier->fd, watched.descriptor);
            free(watched.path);
        } else {
            notifier->watched[kept++] = watched;
        }
    }
    notifier->count = kept;
}

static int add_top(struct notifier *notifier, const char *path)
{
    int r = add_directory(notifier, path);
    if (r == -ENOTDIR && access(path, F_OK) == 0) {
        char directory[PATH_MAX];
        if (!realpath(path, directory))
            return -errno;
        notifier->is_recursive = false;
        notifier->only_name = strdup(basename(directory));
        path_cut_to_parent(directory);
        r = notifier->only_name ? add_directory(notifier, directory) : -ENOMEM;
    }
    if (r < 0)
        return r;
    notifier->top_descriptor = r;
    return notifier->is_recursive ? add_tree(notifier, path) : 0;
}

int notifier_open(const char *path, bool is_recursive, struct notifier **out, struct error *err)
{
    CLEANUP(notifier_freep) struct notifier *notifier = calloc(1, sizeof(*notifier));
    if (!notifier)
        return error_no_memory(err);
    notifier->is_recursive = is_recursive;
    notifier->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    int r = notifier->fd < 0 ? -errno : add_top(notifier, path);
    if (r == -ENOSPC)
        return error_set(err, -EINVAL, "cannot watch %s: a watch covers up to %d directories", path, DIRECTORIES_MAX);
    if (r < 0)
        return error_errno(err, r, "cannot watch %s", path);
    *out = TAKE(notifier);
    return 0;
}

void notifier_freep(struct notifier **pointer)
{
    struct notifier *notifier = TAKE(*pointer);
    if (!notifier)
        return;
    closep(&notifier->fd);
    for (size_t i = 0; i < notifier->count; i++)
        free(notifier->watched[i].path);
    free(notifier->watched);
    free(notifier->only_name);
    free(notifier);
}

int notifier_fd(const struct notifier *notifier)
{
    return notifier->fd;
}

/* An upload is at first "#INODE", which is no name in the directory, and may then have a temporary name. */
static bool is_upload_in_progress(const struct inotify_event *event, const char *path)
{
    uint64_t inode = 0;
    if (event->name[0] == '#' && !(event->mask & (IN_CREATE | IN_DELETE | IN_MOVE)) &&
        text_to_u64(event->name + 1, UINT64_MAX, &inode) == 0)
        return access(path, F_OK) < 0;
    return text_after(event->name, STAGING_NAME_PREFIX);
}

static Guest__FileEvent__Kind kind_of(const struct notifier *notifier, const struct inotify_event *event)
{
    if (event->cookie && event->cookie == notifier->upload_cookie)
        return GUEST__FILE_EVENT__KIND__MODIFIED;
    for (size_t i = 0; i < ARRAY_SIZE(event_kinds); i++)
        if (event->mask & event_kinds[i].mask)
            return event_kinds[i].kind;
    return GUEST__FILE_EVENT__KIND__UNKNOWN;
}

static void note_entry(struct notifier *notifier, const char *directory, const struct inotify_event *event)
{
    char path[PATH_MAX + NAME_MAX + 1];
    (void)text_format(path, sizeof(path), "%s/%s", directory[1] ? directory : "", event->name);
    if (is_upload_in_progress(event, path)) {
        notifier->upload_cookie = event->cookie;
        return;
    }
    if (notifier->only_name && strcmp(event->name, notifier->only_name) != 0)
        return;
    notifier->report(notifier->context, kind_of(notifier, event), path);

    if (!notifier->is_recursive || !(event->mask & IN_ISDIR))
        return;
    if (event->mask & (IN_MOVED_FROM | IN_DELETE))
        remove_tree(notifier, path);
    if ((event->mask & (IN_CREATE | IN_MOVED_TO)) && add_tree(notifier, path) < 0)
        notifier->report(notifier->context, GUEST__FILE_EVENT__KIND__UNKNOWN, NULL);
}

/* Returns false if the top is gone. */
static bool note_event(struct notifier *notifier, const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW)
        notifier->report(notifier->context, GUEST__FILE_EVENT__KIND__UNKNOWN, NULL);
    const struct watched *watched = find_watched(notifier, event->wd);
    if (!watched)
        return true;
    if (event->len) {
        note_entry(notifier, watched->path, event);
        return true;
    }
    /* What happens to any other directory is reported by its parent. */
    if (event->wd != notifier->top_descriptor)
        return true;
    if (!notifier->only_name)
        notifier->report(notifier->context, kind_of(notifier, event), watched->path);
    return !(event->mask & (IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT | IN_IGNORED));
}

bool notifier_report(struct notifier *notifier, notifier_event_fn *report, void *context)
{
    _Alignas(struct inotify_event) char events[16 * 1024];
    ssize_t size = read(notifier->fd, events, sizeof(events));
    notifier->report = report;
    notifier->context = context;
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)&events[at];
        if (!note_event(notifier, event))
            return false;
        at += (ssize_t)(sizeof(*event) + event->len);
    }
    return true;
}

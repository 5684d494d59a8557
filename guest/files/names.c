/* The file calls that need no handle. */
#include "guest/files/calls.h"

#include "guest/files/details.h"
#include "guest/files/operation.h"
#include "guest/files/walk.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/message.h"

#include <string.h>
#include <sys/param.h>

#define PAGE_ENTRIES_MAX 4096

static int stat_path(struct file_operation *operation, struct error *err)
{
    const char *path = operation->place.path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return error_errno(err, -errno, "cannot look at %s", path);
    operation->file = file_describe(path, &status);
    if (!operation->file || (operation->call->request->file_stat->details &&
                             file_add_details(operation->file, path, &(struct owner_names){ 0 }) < 0))
        return error_no_memory(err);
    return 0;
}

int serve_file_stat(struct call *call, struct error *err)
{
    const Guest__FileStat *request = call->request->file_stat;
    return file_operation_run(call, request->path, request->user, stat_path, err);
}

/* NULL at the end. Entries that vanish during the walk are left out. */
static const FTSENT *next_entry(FTS *walk, uint32_t depth)
{
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_D && (uint32_t)entry->fts_level >= depth)
            (void)fts_set(walk, entry, FTS_SKIP);
        bool is_repeat = entry->fts_info == FTS_DP || entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR;
        if (entry->fts_level > FTS_ROOTLEVEL && !is_repeat && entry->fts_info != FTS_NS)
            return entry;
    }
    return NULL;
}

static int fill_page(Guest__Files *page, FTS *walk, const Guest__FileList *request, struct error *err)
{
    uint32_t skipped = 0;
    size_t size = 0;
    struct owner_names names = { 0 };
    for (const FTSENT *entry; !page->more && (entry = next_entry(walk, MAX(request->depth, 1)));) {
        if (skipped < request->skip) {
            skipped++;
            continue;
        }
        CLEANUP(message_freep) Guest__File *file = file_describe(entry->fts_path, entry->fts_statp);
        if (!file || (request->details && file_add_details(file, entry->fts_path, &names) < 0))
            return error_no_memory(err);
        size += guest__file__get_packed_size(file) + CALL_LIST_ENTRY_BYTES;
        page->more = size > CALL_LIST_MAX_BYTES || page->n_files == PAGE_ENTRIES_MAX;
        if (!page->more)
            page->files[page->n_files++] = TAKE(file);
    }
    return 0;
}

static int list_path(struct file_operation *operation, struct error *err)
{
    const char *path = operation->place.path;
    struct stat status;
    if (stat(path, &status) < 0)
        return error_errno(err, -errno, "cannot list %s", path);
    if (!S_ISDIR(status.st_mode))
        return error_set(err, -ENOTDIR, "%s is not a directory", path);
    CLEANUP(walk_closep) FTS *walk = walk_open(path, 0);
    if (!walk)
        return error_errno(err, -errno, "cannot list %s", path);

    Guest__Files *page = operation->files = malloc(sizeof(*page));
    if (!page)
        return error_no_memory(err);
    guest__files__init(page);
    page->files = malloc(PAGE_ENTRIES_MAX * sizeof(Guest__File *));
    return page->files ? fill_page(page, walk, operation->call->request->file_list, err) : error_no_memory(err);
}

int serve_file_list(struct call *call, struct error *err)
{
    const Guest__FileList *request = call->request->file_list;
    return file_operation_run(call, request->path, request->user, list_path, err);
}

static int make_path(struct file_operation *operation, struct error *err)
{
    int r = operation->call->request->file_mkdir->parents ? place_make_parents(&operation->place, err) : 0;
    return r < 0 ? r : place_make_directory(&operation->place, err);
}

int serve_file_mkdir(struct call *call, struct error *err)
{
    const Guest__FileMkdir *request = call->request->file_mkdir;
    return file_operation_run(call, request->path, request->user, make_path, err);
}

static int remove_path(struct file_operation *operation, struct error *err)
{
    const char *path = operation->place.path;
    /* As rm does. The walk would empty the directory and only then fail. */
    if (strcmp(path, "/") == 0 || strcmp(basename(path), "..") == 0)
        return error_set(err, -EINVAL, "%s cannot be removed", path);
    int r = remove(path) < 0 ? -errno : 0;
    if (r == -ENOTEMPTY && operation->call->request->file_remove->recursive)
        r = fs_remove_tree(path);
    return r < 0 && r != -ENOENT && r != -ENOTDIR ? error_errno(err, r, "cannot remove %s", path) : 0;
}

int serve_file_remove(struct call *call, struct error *err)
{
    const Guest__FileRemove *request = call->request->file_remove;
    return file_operation_run(call, request->path, request->user, remove_path, err);
}

static int rename_path(struct file_operation *operation, struct error *err)
{
    const char *from = operation->place.path;
    const char *to = operation->other_path;
    struct stat status;
    if (operation->call->request->file_rename->parents && lstat(from, &status) == 0) {
        struct place destination = operation->place;
        memcpy(destination.path, to, sizeof(destination.path));
        int r = place_make_parents(&destination, err);
        if (r < 0)
            return r;
    }
    return rename(from, to) < 0 ? error_errno(err, -errno, "cannot rename %s to %s", from, to) : 0;
}

int serve_file_rename(struct call *call, struct error *err)
{
    const Guest__FileRename *request = call->request->file_rename;
    struct place to;
    struct file_operation *operation = NULL;
    int r = place_find(request->new_path, request->user, &to, err);
    if (r >= 0)
        r = file_operation_new(call, request->old_path, request->user, &operation, err);
    if (r < 0)
        return r;
    memcpy(operation->other_path, to.path, sizeof(to.path));
    file_operation_start(operation, rename_path);
    return 0;
}

#include "cli/project/folder.h"

#include "cli/project/git.h"
#include "cli/project/names.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>
#include <sys/stat.h>

#define LIST_FILES "ls-files", "-z", "--cached", "--others", "--exclude-standard"

static int fact_ask(const struct folder *folder, const char *const *question, char *out, size_t size, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer line = { 0 };
    int r = git_ask((struct git){ folder->path }, question, -1, &line, err);
    if (r == 0 && (line.size == 0 || text_format(out, size, "%.*s", (int)line.size - 1, (char *)line.data) < 0))
        return error_set(err, -EPROTO, "git did not describe the repository");
    return r;
}

static int repository_describe(struct folder *folder, struct error *err)
{
    int r = fact_ask(folder, GIT_ARGUMENTS("rev-parse", "--show-toplevel"), folder->top, sizeof folder->top, err);
    /* Git has one exit code for all failures. To overlook another would drop tracked files and rules. */
    if (r < 0)
        return strstr(err->message, "not a git repository (or any") ? 0 : r;

    r = fact_ask(folder, GIT_ARGUMENTS("rev-parse", "--show-prefix"), folder->prefix, sizeof folder->prefix, err);
    if (r == 0)
        r = fact_ask(folder, GIT_ARGUMENTS("rev-parse", "--path-format=absolute", "--git-path", "info/exclude"),
                     folder->excludes, sizeof folder->excludes, err);
    if (r == 0)
        r = fact_ask(folder, GIT_ARGUMENTS("rev-parse", "--show-object-format"), folder->format, sizeof folder->format,
                     err);
    return r;
}

int folder_open(const char *path, struct folder *out, struct error *err)
{
    struct folder folder = FOLDER_UNKNOWN;
    struct stat status;
    if (!realpath(path, folder.path) || stat(folder.path, &status) < 0)
        return error_errno(err, -errno, "cannot open the folder \"%s\"", path);
    if (!S_ISDIR(status.st_mode))
        return error_refuse(err, ERROR_INVALID, "%s is not a folder; `berth cp` copies a file", path);
    (void)text_copy(folder.name, sizeof folder.name, strrchr(folder.path, '/') + 1);
    if (!*folder.name)
        return error_refuse(err, ERROR_INVALID, "the root directory cannot be a project");

    int r = repository_describe(&folder, err);
    if (r < 0)
        return error_wrap(err, r, "%s", folder.path);
    *out = folder;
    return 0;
}

static int add_with_parents(json_t *names, const char *name, struct error *err)
{
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
        if (json_object_setn_new_nocheck(names, name, (size_t)(slash - name), json_true()) < 0)
            return error_no_memory(err);
    return names_add(names, name, err);
}

/* Adds what git lists, and to `inner` the directories that have a repository of their own, which git does not enter. */
static int listing_add(const struct folder *folder, const char *below, const struct scratch *repository, json_t *names,
                       json_t *inner, struct error *err)
{
    char path[2 * PATH_MAX];
    (void)text_format(path, sizeof path, "%s/%s", folder->path, below);
    CLEANUP(buffer_clear) struct buffer list = { 0 };
    int r =
        git_ask((struct git){ path, repository },
                repository ? GIT_ARGUMENTS("--work-tree=.", LIST_FILES) : GIT_ARGUMENTS(LIST_FILES), -1, &list, err);

    size_t position = 0;
    for (const char *listed = NULL; r == 0 && (listed = names_next(&list, &position));) {
        char name[PATH_MAX];
        int length = (int)strlen(listed);
        if (length == 0 || strcmp(listed, "./") == 0)
            continue;
        if (text_format(name, sizeof name, "%s%.*s", below, length - (listed[length - 1] == '/'), listed) < 0)
            return error_refuse(err, ERROR_TOO_LARGE, "the path is too long: %.200s", name);
        r = add_with_parents(names, name, err);

        struct stat status;
        (void)text_format(path, sizeof path, "%s/%s", folder->path, name);
        bool is_directory = lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
        (void)text_format(path, sizeof path, "%s/%s/.git", folder->path, name);
        if (r == 0 && is_directory && access(path, F_OK) == 0)
            r = names_add(inner, name, err);
    }
    return r;
}

int folder_list(const struct folder *folder, const struct scratch *scratch, json_t **out, struct error *err)
{
    json_auto_t *names = json_object();
    json_auto_t *inner = json_object();
    int r = *folder->top ? 0 : git_init(scratch, folder->format, err);
    if (r == 0)
        r = listing_add(folder, "", *folder->top ? NULL : scratch, names, inner, err);

    for (void *first = NULL; r == 0 && (first = json_object_iter(inner));) {
        char below[PATH_MAX + 1];
        (void)text_format(below, sizeof below, "%s/", json_object_iter_key(first));
        (void)json_object_deln(inner, below, strlen(below) - 1);
        r = listing_add(folder, below, NULL, names, inner, err);
    }
    if (r == 0)
        *out = TAKE(names);
    return r;
}

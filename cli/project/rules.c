/* git judges by a work tree that holds only the rules. We make no link in it, so no path can lead out of it. */
#include "cli/project/rules.h"

#include "cli/project/entries.h"
#include "cli/project/git.h"
#include "cli/project/names.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <string.h>

#define RULES_NAME ".gitignore"
#define RULES_MAX_BYTES ((size_t)16 * 1024 * 1024)
#define LONG_PATH_BYTES (3 * PATH_MAX)

bool rules_are_in(const char *name)
{
    const char *slash = strrchr(name, '/');
    return strcmp(slash ? slash + 1 : name, RULES_NAME) == 0;
}

static int file_create(char *path, FILE **out, struct error *err)
{
    char *slash = strrchr(path, '/');
    *slash = '\0';
    int r = fs_make_directories(path, 0700);
    *slash = '/';
    *out = r < 0 ? NULL : fopen(path, "we");
    if (!*out)
        return error_errno(err, r < 0 ? r : -errno, "cannot write %.200s", path);
    (void)setvbuf(*out, NULL, _IONBF, 0);
    return 0;
}

static int guest_rules_write(void *directory, const struct entry *entry, struct error *err)
{
    /* git follows no link to rules. */
    if (entry->target || !rules_are_in(entry->path))
        return 0;
    char path[LONG_PATH_BYTES];
    (void)text_format(path, sizeof path, "%s%s", (const char *)directory, entry->path);
    CLEANUP(fclosep) FILE *file = NULL;
    int r = file_create(path, &file, err);
    return r < 0 ? r : entry_copy(entry, file, err);
}

static int host_rules_copy(const char *from, char *to, struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = fs_read(from, RULES_MAX_BYTES, &text, &size);
    if (r < 0)
        return r == -ENOENT ? 0 : error_errno(err, r, "cannot read %s", from);
    CLEANUP(fclosep) FILE *file = NULL;
    r = file_create(to, &file, err);
    if (r == 0 && fwrite(text, 1, size, file) != size)
        return error_errno(err, -errno, "cannot write %s", to);
    return r;
}

static int host_rules_write(const struct scratch *repository, const char *tree, const struct folder *folder,
                            struct error *err)
{
    char from[LONG_PATH_BYTES];
    char to[LONG_PATH_BYTES];
    (void)text_format(to, sizeof to, "%s/info/exclude", repository->path);
    int r = *folder->excludes ? host_rules_copy(folder->excludes, to, err) : 0;

    for (const char *rest = folder->prefix; r == 0 && strchr(rest, '/'); rest = strchr(rest, '/') + 1) {
        int length = (int)(rest - folder->prefix);
        (void)text_format(from, sizeof from, "%s/%.*s" RULES_NAME, folder->top, length, folder->prefix);
        (void)text_format(to, sizeof to, "%s/%.*s" RULES_NAME, tree, length, folder->prefix);
        r = host_rules_copy(from, to, err);
    }
    return r;
}

int rules_apply(const struct scratch *repository, const struct folder *folder, int archive_fd, json_t *names,
                struct error *err)
{
    char tree[PATH_MAX];
    char directory[2 * PATH_MAX];
    (void)text_format(tree, sizeof tree, "%s/tree", repository->path);
    (void)text_format(directory, sizeof directory, "%s/%s", tree, folder->prefix);
    int r = fs_make_directories(directory, 0700);
    if (r < 0)
        return error_errno(err, r, "cannot make %s", directory);

    CLEANUP(closep) int questions = -1;
    CLEANUP(buffer_clear) struct buffer ignored = { 0 };
    r = host_rules_write(repository, tree, folder, err);
    if (r == 0)
        r = entries_each(archive_fd, guest_rules_write, directory, err);
    if (r == 0)
        r = names_to_file(names, &questions, err);
    if (r == 0)
        r = git_ask((struct git){ directory, repository },
                    GIT_ARGUMENTS("--work-tree", tree, "check-ignore", "--no-index", "--stdin", "-z"), questions,
                    &ignored, err);

    size_t position = 0;
    for (const char *name = NULL; r == 0 && (name = names_next(&ignored, &position));)
        (void)json_object_del(names, text_after(name, "./"));
    return r;
}

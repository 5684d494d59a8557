#include "lib/context_path.h"

#include "lib/text.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

static const char *next_part(const char *path)
{
    path += strcspn(path, "/");
    return path + (*path == '/');
}

static bool part_is(const char *path, const char *name)
{
    const char *rest = text_after(path, name);
    return rest && (!*rest || *rest == '/');
}

int context_path_clean(const char *path, char out[PATH_MAX])
{
    size_t length = 0;
    for (; *path; path = next_part(path)) {
        size_t size = strcspn(path, "/");
        if (part_is(path, ".."))
            return -EXDEV;
        if (size == 0 || part_is(path, "."))
            continue;
        if (length + 1 + size >= PATH_MAX)
            return -ENAMETOOLONG;
        if (length > 0)
            out[length++] = '/';
        memcpy(out + length, path, size);
        length += size;
    }
    out[length] = '\0';
    return 0;
}

bool context_link_escapes(const char *path, const char *target)
{
    long depth = 0;
    for (const char *c = path; *c && *target != '/'; c++)
        depth += *c == '/';
    for (; *target && depth >= 0; target = next_part(target))
        if (*target != '/' && !part_is(target, "."))
            depth += part_is(target, "..") ? -1 : 1;
    return depth < 0;
}

static bool part_matches(const char *pattern, const char *path)
{
    char wanted[PATH_MAX], name[PATH_MAX];
    (void)text_format(wanted, sizeof(wanted), "%.*s", (int)strcspn(pattern, "/"), pattern);
    (void)text_format(name, sizeof(name), "%.*s", (int)strcspn(path, "/"), path);
    return strcmp(wanted, name) == 0 || fnmatch(wanted, name, 0) == 0;
}

bool context_path_matches(const char *pattern, const char *path, const char **below)
{
    /* Where to try again, one part later, if what follows the last ** does not match. */
    const char *after_stars = NULL, *retry = NULL;
    while (*pattern) {
        if (part_is(pattern, "**")) {
            pattern = next_part(pattern);
            /* At the end it stands for what is inside, not for the directory. */
            pattern = after_stars = *pattern ? pattern : "*";
            retry = path;
        } else if (*path && part_matches(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (retry && *retry) {
            pattern = after_stars;
            path = retry = next_part(retry);
        } else {
            return false;
        }
    }
    *below = path;
    return true;
}

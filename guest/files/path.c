#include "guest/files/path.h"

#include <stdbool.h>
#include <string.h>

static bool append_names(char out[PATH_MAX], size_t *length, const char *path)
{
    while (*path) {
        size_t size = strcspn(path, "/");
        if (size && !(size == 1 && *path == '.')) {
            if (*length + 1 + size >= PATH_MAX)
                return false;
            out[(*length)++] = '/';
            memcpy(out + *length, path, size);
            *length += size;
        }
        path += size + (path[size] == '/');
    }
    return true;
}

int path_from_home(const char *path, const char *home, char out[PATH_MAX], struct error *err)
{
    if (!*path)
        return error_set(err, -EINVAL, "the path is empty");
    bool has_tilde = path[0] == '~' && (!path[1] || path[1] == '/');
    size_t length = 0;
    if (!append_names(out, &length, *path == '/' ? "" : home) || !append_names(out, &length, path + has_tilde))
        return error_set(err, -ENAMETOOLONG, "the path is longer than %d bytes", PATH_MAX - 1);
    if (!length)
        out[length++] = '/';
    out[length] = '\0';
    return 0;
}

void path_cut_to_parent(char *path)
{
    char *slash = strrchr(path, '/');
    slash[slash == path] = '\0';
}

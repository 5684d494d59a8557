#include "cli/project/names.h"

#include "cli/project/scratch.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>

int names_add(json_t *names, const char *name, struct error *err)
{
    return json_object_set_new_nocheck(names, name, json_true()) < 0 ? error_no_memory(err) : 0;
}

char *names_next(const struct buffer *list, size_t *position)
{
    if (*position >= list->size)
        return NULL;
    char *name = (char *)list->data + *position;
    *position += strlen(name) + 1;
    return name;
}

int names_to_file(json_t *names, int *out, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer list = { 0 };
    const char *name = NULL;
    json_t *unused = NULL;
    json_object_foreach (names, name, unused)
        if (buffer_printf(&list, "./%s%c", name, '\0') < 0)
            return error_no_memory(err);
    return scratch_bytes(list.data, list.size, out, err);
}

int name_admit(const char *name, const char **out, struct error *err)
{
    const char *path = text_after(name, "./") ? name + 2 : name;
    if (strlen(path) >= PATH_MAX)
        return error_refuse(err, ERROR_TOO_LARGE, "the sandbox sent too long a path: %.200s", path);

    bool is_gits = false;
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length)
            return error_refuse(err, ERROR_INVALID, "the sandbox sent a path that is not in the project: %.200s", name);
        is_gits |= length == strlen(".git") && strncasecmp(part, ".git", length) == 0;
        part += length;
        if (!*part)
            break;
    }
    *out = is_gits ? NULL : path;
    return 0;
}

#include "guest/files/labels.h"

#include "lib/text.h"

#include <errno.h>
#include <string.h>
#include <sys/xattr.h>

#define PREFIX "user.e2b."

void labels_read(const char *path, struct labels *out)
{
    ssize_t names_size = listxattr(path, out->names, sizeof(out->names));
    size_t used = 0;
    out->count = 0;
    for (ssize_t at = 0; at < names_size && out->count < LABELS_MAX; at += (ssize_t)strlen(out->names + at) + 1) {
        const char *name = text_after(out->names + at, PREFIX);
        char *value = out->values + used;
        size_t room = sizeof(out->values) - used;
        ssize_t size = name && room > 1 ? getxattr(path, out->names + at, value, room - 1) : -1;
        if (size < 0)
            continue;
        value[size] = '\0';
        used += (size_t)size + 1;

        Guest__Variable *entry = &out->entries[out->count];
        guest__variable__init(entry);
        entry->name = name;
        entry->value = value;
        out->list[out->count++] = entry;
    }
}

int labels_replace(int fd, Guest__Variable *const *labels, size_t count)
{
    char names[LABELS_MAX_BYTES];
    ssize_t names_size = flistxattr(fd, names, sizeof(names));
    for (ssize_t at = 0; at < names_size; at += (ssize_t)strlen(names + at) + 1)
        if (text_after(names + at, PREFIX) && fremovexattr(fd, names + at) < 0)
            return -errno;

    for (size_t i = 0; i < count; i++) {
        char name[XATTR_NAME_MAX + 1];
        int r = text_format(name, sizeof(name), PREFIX "%s", labels[i]->name);
        if (r < 0)
            return r;
        if (fsetxattr(fd, name, labels[i]->value, strlen(labels[i]->value), 0) < 0)
            return -errno;
    }
    return 0;
}

#include "lib/firecracker.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <fcntl.h>
#include <string.h>

enum { MAJOR, MINOR, PATCH, VERSION_PARTS };

static bool read_version(const char *text, uint64_t parts[VERSION_PARTS])
{
    for (int i = 0; i < VERSION_PARTS; i++) {
        char digits[8];
        size_t length = strspn(text, "0123456789");
        if (length >= sizeof digits || (i != PATCH && text[length] != '.'))
            return false;
        text_format(digits, sizeof digits, "%.*s", (int)length, text);
        if (text_to_u64(digits, UINT32_MAX, &parts[i]) < 0)
            return false;
        text += length + 1;
    }
    return true;
}

/* In 1.16.0 and 1.16.1, vsock delivers nothing to a guest that was paused and resumed. */
static bool is_accepted(const uint64_t parts[VERSION_PARTS])
{
    return parts[MAJOR] == 1 && parts[MINOR] >= 15 && !(parts[MINOR] == 16 && parts[PATCH] < 2);
}

int firecracker_version_parse(const char *printed, char out[FIRECRACKER_VERSION_SIZE], struct error *err)
{
    const char *text = text_after(printed, "Firecracker v");
    if (!text)
        text = text_after(printed, "Jailer v");

    uint64_t parts[VERSION_PARTS];
    if (!text || !read_version(text, parts))
        return error_set(err, -EINVAL, "it does not print a version of Firecracker");

    char version[FIRECRACKER_VERSION_SIZE];
    text_format(version, sizeof version, "%u.%u.%u", (unsigned)parts[MAJOR], (unsigned)parts[MINOR],
                (unsigned)parts[PATCH]);
    if (!is_accepted(parts))
        return error_set(err, -ENOTSUP, "it is version %s, and Berth needs 1.15, or a 1.x from 1.16.2 on", version);
    return text_copy(out, FIRECRACKER_VERSION_SIZE, version);
}

/* An ELF file names its loader, if it has one, in its first page. */
bool firecracker_is_dynamic(const char *path)
{
    static const char loader[] = "/ld-linux";
    char page[4096];
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, page, sizeof page);
    return size > 0 && memmem(page, (size_t)size, loader, strlen(loader));
}

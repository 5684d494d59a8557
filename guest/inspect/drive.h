/* A helper VM's drives, and the file systems on them. */
#pragma once

#include "guest/inspect/ranges.h"
#include "lib/error.h"

struct drive {
    bool is_mounted;
    int device;
    int root;
};

/* Two states of one disk. Outside `changed`, the two devices hold the same bytes. */
struct pair {
    const struct drive *from, *to;
    struct ranges changed;
};

int drive_mount(unsigned number, struct drive *out, struct error *err);

/* Fails if the kernel has met damage since the last mount. It passes over some, such as a directory's bad block,
 * without telling the reader. */
int drives_check_sound(struct error *err);

/* Reads exactly that much of a file or a device. Returns 0 or a negative errno. */
int read_at(int fd, void *out, size_t size, uint64_t offset);

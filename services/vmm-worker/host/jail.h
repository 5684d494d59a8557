/* The files that a VMM may see, staged below its slot's directory. Every `name` is relative to that directory. A VMM
 * may own directories on the way, so no link is followed; those that are missing are made. */
#pragma once

#include "services/vmm-worker/host/slot.h"

enum jail_access {
    JAIL_READ,  /* A read-only mount. The source's mode must let anyone read it. */
    JAIL_WRITE, /* The source is given to the slot's user. */
};

/* Mounts a file or a directory, also into a jail whose VMM is running. It stays the same inode, so its pages are
 * shared, and the directories above the source need not be open to the slot's user. */
int jail_stage(const struct slot *slot, const char *source, const char *name, enum jail_access access,
               struct error *err);

/* Unmounts it, with all below it, and leaves the empty mount point. */
void jail_unstage(const struct slot *slot, const char *name);

/* Makes a node like the host's character device, for the slot's user alone. */
int jail_add_device(const struct slot *slot, const char *device, const char *name, struct error *err);

/* A descriptor, or a negative errno. With O_CREAT the file belongs to the slot's user. */
int jail_open(const struct slot *slot, const char *name, int flags);

/* A new listening Unix socket, or a negative errno. The length of the slot's path does not matter. */
int jail_listen(const struct slot *slot, const char *name);

/* A non-blocking connection to a Unix socket, or a negative errno: -ENOENT or -ECONNREFUSED if nothing listens yet,
 * -EAGAIN if its queue is full. */
int jail_connect(const struct slot *slot, const char *name);

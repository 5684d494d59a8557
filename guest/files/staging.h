/* An upload. It is gathered in a file with no name, so one that is cut leaves nothing behind. For helper threads. */
#pragma once

#include "guest/files/place.h"
#include "lib/reader.h"

/* The name that an upload has for the instant before it replaces a file. */
#define STAGING_NAME_PREFIX ".berth-upload-"

struct staging {
    struct place place;
    bool appends;
    bool is_in_place; /* Nothing is gathered: the descriptor is the target's own. */
    bool makes_parents;
    uint32_t permissions; /* As in FileOpen. */
};

/* Gives a descriptor on the target's file system. A link in the place's path is replaced by where it leads. */
int staging_open(struct staging *staging, int *fd, struct error *err);

/* In place of that, for `is_in_place`: makes or empties the target. */
int staging_open_target(const struct staging *staging, const Guest__FileOpen *request, int *fd, struct error *err);

int staging_write(const struct staging *staging, int fd, uint64_t offset, struct span bytes, struct error *err);

/* After a failure the target is as it was. */
int staging_commit(const struct staging *staging, int fd, struct error *err);

/* Opens a regular file. Anything else is refused unopened, since a FIFO or a device may block or act. */
int regular_file_open(const char *path, int flags, int *fd, struct stat *status, struct error *err);

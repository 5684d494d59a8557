/* The operands of `cp`, and Docker's rules for where a copy goes. No I/O. */
#pragma once

#include "lib/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct location {
    enum { LOCATION_LOCAL, LOCATION_STREAM, LOCATION_SANDBOX } side;
    char sandbox[260];
    char path[PATH_MAX]; /* With no final slash, unless it is the root. In a sandbox it may be relative to home. */
    bool ends_in_slash;
};

/* "-", "SANDBOX:PATH", or a local path. One that starts with a slash or a dot is always local. */
int location_parse(const char *text, struct location *out, struct error *err);

/* Whether the path names a directory's content rather than the directory: "dir/.", "..", "/". */
bool location_is_content(const struct location *location);

/* What is at a path, on either side. */
struct node {
    enum node_kind { NODE_ABSENT, NODE_DIRECTORY, NODE_SYMLINK, NODE_DATA } kind;
    char path[PATH_MAX]; /* After any links that were followed. */
    uint32_t mode;
    uint64_t size_bytes;
    struct timespec modified;
};

/* A name in a directory. With an empty name, it stands for the content of the directory. */
struct place {
    char directory[PATH_MAX];
    char name[NAME_MAX + 1];
};

int place_of_path(const char *path, struct place *out, struct error *err);
int place_to_path(const struct place *place, char out[PATH_MAX], struct error *err);

/* Where the copy of `source`, of that kind, goes. `found` is what is at the destination, with links followed. */
int place_choose(const struct location *source, enum node_kind kind, const struct location *destination,
                 const struct node *found, struct place *out, struct error *err);

/* From an archive to a commit, with no file unpacked on the way. */
#pragma once

#include "cli/project/scratch.h"

#include <jansson.h>
#include <stdio.h>

struct import {
    const char *ref;
    const char *prefix; /* Goes before each path. */
    json_t *names;      /* Optional. The set to which each path is added. */
};

/* Writes the commands for `git fast-import`. */
int import_write(int archive_fd, struct import import, FILE *out, struct error *err);

/* Also runs them, in a repository of git_init()'s, and refuses a path that git would not check out. */
int import_commit(const struct scratch *repository, int archive_fd, struct import import, struct error *err);

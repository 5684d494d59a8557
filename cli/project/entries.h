/* The files and symbolic links in a sandbox's archive of a project, which is hostile. */
#pragma once

#include "lib/error.h"

#include <stdint.h>
#include <stdio.h>

struct archive;

struct entry {
    const char *path;   /* Has passed name_admit(). */
    const char *target; /* Of a link; otherwise NULL. */
    unsigned mode;      /* As git has it: 0100644, 0100755 or 0120000. */
    uint64_t size_bytes;
    struct archive *archive;
};

typedef int entry_fn(void *context, const struct entry *entry, struct error *err);

/* Reads the file from its start. It passes over directories and what is in a .git, and refuses any other kind. */
int entries_each(int fd, entry_fn *visit, void *context, struct error *err);

/* Writes exactly `size_bytes`: the file's content, or the link's target. */
int entry_copy(const struct entry *entry, FILE *out, struct error *err);

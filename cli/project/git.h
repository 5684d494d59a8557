/* Runs this host's git, which alone judges ignore rules and computes differences. */
#pragma once

#include "cli/project/scratch.h"

#define GIT_ARGUMENTS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct git {
    const char *directory;
    const struct scratch *repository; /* One of git_init()'s, or NULL for whichever holds the directory. */
};

/* Makes the directory a bare repository. `format` is "sha1" or "sha256". */
int git_init(const struct scratch *scratch, const char *format, struct error *err);

/* It reads the file `in_fd` from its start, and writes to `out_fd`; either may be -1. To exit with 1 and no message is
 * git's way to say that nothing matched, and no failure. */
int git_run(struct git git, const char *const *arguments, int in_fd, int out_fd, struct error *err);

/* The same, with the output in memory and a NUL past its end. */
int git_ask(struct git git, const char *const *arguments, int in_fd, struct buffer *out, struct error *err);

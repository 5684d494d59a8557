/* A command that does the sandbox's half of a copy. */
#pragma once

#include "cli/copy/guest.h"
#include "cli/process/remote.h"

/* Runs it to its successful end. It reads `in_fd`, or nothing if that is -1. Its output goes where `out` says, and if
 * that is to memory, into `kept` with a NUL after it. Returns 0, or the exit code of a signal that ended it, or a
 * negative errno. */
int helper_run(struct copy *copy, json_t *command, int in_fd, struct outlet out, struct buffer *kept,
               struct error *err);

#define OUTLET_TO(descriptor) ((struct outlet){ .fd = (descriptor) })
#define OUTLET_TO_MEMORY OUTLET_TO(-1)

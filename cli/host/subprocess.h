/* Runs a short-lived program. */
#pragma once

#include "lib/error.h"

/* The start of what a program wrote to stdout and stderr. */
struct printed {
    char text[4096];
};

/* argv[0] is looked up by fs_find_program(), and `out` may be NULL. If the program fails, the error is what it
 * printed. */
int subprocess_run(const char *const *argv, struct printed *out, struct error *err);

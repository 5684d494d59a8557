/* Asking one of the host's own programs a question, such as its version. */
#pragma once

#include "lib/deadline.h"
#include "lib/error.h"

/* Runs the path with one argument, and gives the start of what it prints, terminated. */
int program_ask(const char *path, const char *argument, char *out, size_t size, struct deadline deadline,
                struct error *err);

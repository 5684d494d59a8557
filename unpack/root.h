/* Replaces the running system's files. The daemon needs none of them, and the next boot finds the new ones. */
#pragma once

#include "lib/error.h"

/* `name` is a directory in /. What it holds becomes all that there is, beside the kernel's own file systems. */
int root_replace(const char *name, struct error *err);

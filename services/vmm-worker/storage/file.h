/* The large files in volumes. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Copies a file into a directory, holes and all, readable by anyone who can reach it. A file that a guest will
 * write is overwritten in place wherever no snapshot shares it, which keeps it in few extents. */
int file_import(const char *source, const char *directory, const char *name, bool will_be_written, struct error *err);

/* Makes a disk that large. One that is larger already is refused. */
int disk_grow(const char *path, unsigned size_mib, struct error *err);

/* Paths as clients give them. */
#pragma once

#include "lib/error.h"

#include <limits.h>

/* Makes the path absolute: a relative one and `~` start at `home`. Repeated and final slashes and "." go; ".." stays,
 * since only the kernel knows where it leads. -EINVAL for an empty path, or -ENAMETOOLONG. */
int path_from_home(const char *path, const char *home, char out[PATH_MAX], struct error *err);

/* Cuts the last name off such a path. The parent of "/" is "/". */
void path_cut_to_parent(char *path);

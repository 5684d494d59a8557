/* Paths in an archive or a build's context, and the patterns that choose among them. None of this does I/O. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* Makes the path relative, with no empty or "." parts; the top is "". -EXDEV if a part is "..", or -ENAMETOOLONG. */
int context_path_clean(const char *path, char out[PATH_MAX]);

/* Whether a symbolic link at that clean path leads above the top, as far as its text shows. */
bool context_link_escapes(const char *path, const char *target);

/* Whether the pattern matches the path or a directory above it. Both are clean. `*`, `?` and `[]` stay within one
 * part, and a part `**` stands for any number. `below` gets what follows the match in the path, which may be "". */
bool context_path_matches(const char *pattern, const char *path, const char **below);

/* Whether what both drives have at one path is the same. */
#pragma once

#include "guest/inspect/drive.h"

#include <sys/stat.h>

/* 1 if the type, permissions, owner, extended attributes, bytes or link target differ, 0 if none does, or a negative
 * errno. Times, link counts and a directory's entries do not count. `path` starts at the drives' roots. */
int content_differs(const struct pair *pair, const char *path, const struct stat *from, const struct stat *to);

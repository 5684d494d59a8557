/* Whole-file and whole-tree operations on the host's own files. All return 0 or a negative errno. */
#pragma once

#include "lib/deadline.h"

#include <stddef.h>
#include <sys/types.h>

/* Reads a file into a terminated string from malloc. -EFBIG above max_bytes. `size` may be NULL. */
int fs_read(const char *path, size_t max_bytes, char **out, size_t *size);

/* Writes to a file that exists, in one call: for /proc, /sys and cgroups. */
int fs_write_existing(const char *path, const char *text);

/* Replaces the file atomically and durably. */
int fs_replace(const char *path, const void *bytes, size_t size, mode_t mode);

int fs_make_directories(const char *path, mode_t mode);

/* Follows no link and crosses no mount. A path that is absent is no error. */
int fs_remove_tree(const char *path);

/* The path of a program in the directory of the running executable. */
int fs_sibling_program(const char *name, char *out, size_t size);

/* Looks on PATH and then in the sbin directories; a name with a slash stands for itself. -ENOENT if absent. */
int fs_find_program(const char *name, char *out, size_t size);

/* Writes everything. The deadline bounds the waits of a non-blocking descriptor. */
int fd_write_all(int fd, const void *bytes, size_t size, struct deadline deadline);

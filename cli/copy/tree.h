/* Trees to and from a sandbox, through GNU tar run there as root. Each returns 0, or the exit code of a signal that
 * ended it, or a negative errno. */
#pragma once

#include "cli/copy/guest.h"

int copy_tree_in(struct copy *copy, const char *local_path, const struct place *place, struct error *err);
int copy_tree_out(struct copy *copy, const char *guest_path, const struct place *place, struct error *err);

/* The archive itself, from our stdin or to our stdout. */
int copy_archive_in(struct copy *copy, const char *guest_directory, struct error *err);
int copy_archive_out(struct copy *copy, const char *guest_path, struct error *err);

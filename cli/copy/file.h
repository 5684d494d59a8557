/* One file to or from a sandbox, streamed. The old file stays whole until the new one is. */
#pragma once

#include "cli/copy/guest.h"

/* After a break it starts again, if the descriptor can be rewound. A mode of 0 leaves the choice to the sandbox. */
int copy_file_in(struct copy *copy, int fd, const char *guest_path, uint32_t mode, struct error *err);

/* After a break these go on from where they were. */
int copy_file_out_to_fd(struct copy *copy, const char *guest_path, int fd, struct error *err);
int copy_file_out(struct copy *copy, const struct node *source, const struct place *place, struct error *err);

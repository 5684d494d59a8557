/* The sandbox's side of a copy. */
#pragma once

#include "cli/client/client.h"
#include "cli/copy/location.h"
#include "cli/copy/tally.h"
#include "lib/id.h"

struct copy {
    struct client *client;
    struct sandbox_id sandbox;
    const char *user;     /* Whose home relative paths start from, and who owns what is made. NULL for the default. */
    const char *snapshot; /* If set, copy_file_out_to_fd() reads the file as it was there. */
    struct tally tally;
};

/* A path where there is nothing is no error. */
int copy_stat_guest(const struct copy *copy, const char *path, bool follows, struct node *out, struct error *err);

int copy_make_directory(const struct copy *copy, const char *path, struct error *err);

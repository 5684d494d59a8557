/* A folder that goes into a new sandbox, and comes out as a patch. The functions return 0, or the exit code of a signal
 * that ended them, or a negative errno.
 *
 * What was copied stays in the sandbox as an archive, so every fork and snapshot has it, and it goes when they go. */
#pragma once

#include "cli/arguments.h"
#include "cli/client/client.h"
#include "cli/project/folder.h"
#include "lib/id.h"

#define PROJECT_ARCHIVE "/var/lib/berth/project/base.tar"
/* A symbolic link to the copy. */
#define PROJECT_LINK "/var/lib/berth/project/tree"
/* The key of the sandbox's metadata that has the folder's path. Forks inherit it, and the guest cannot change it. */
#define PROJECT_LABEL "berth.project"
/* Of the archive, and of the files when they come out. */
#define PROJECT_MAX_BYTES ((uint64_t)4 * 1024 * 1024 * 1024)

extern const struct command_option option_copy;

/* Also notes the folder in the request for a sandbox. */
int project_open(const char *path, json_t *request, struct folder *out, struct error *err);

/* Creates a sandbox that has the folder in the home of `user`, who may be NULL. If that fails, no sandbox stays. */
int project_create(struct client *client, const json_t *request, const struct folder *folder, const char *user,
                   struct sandbox_id *out, struct error *err);

/* Gives a file that holds the patch. */
int project_patch(struct client *client, struct sandbox_id sandbox, int *out, struct error *err);

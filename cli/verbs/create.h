/* Making a sandbox, for `create` and `run`. */
#pragma once

#include "cli/arguments.h"
#include "cli/client/client.h"
#include "cli/project/project.h"
#include "lib/id.h"

/* A temporary one deletes itself once it has been idle for long, in case we are killed before we can delete it.
 * With --copy it fills `folder`, and may return the exit code of a signal that ended the copy. */
int create_from_arguments(struct client *client, const struct arguments *args, bool is_temporary, struct folder *folder,
                          struct sandbox_id *out, struct error *err);

/* Making a sandbox, for `create` and `run`. */
#pragma once

#include "cli/arguments.h"
#include "cli/client/client.h"
#include "lib/id.h"

/* A temporary one deletes itself once it has been idle for long, in case we are killed before we can delete it. */
int create_from_arguments(struct client *client, const struct arguments *args, bool is_temporary,
                          struct sandbox_id *out, struct error *err);

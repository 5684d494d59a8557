/* Joins the user's terminal to a process's, over a WebSocket. After a break both directions resume where they were. */
#pragma once

#include "cli/process/remote.h"

/* Stays until the process that `remote` names ends, or until a signal makes us hang up on it. */
int attach_terminal(struct client *client, struct remote *remote, struct error *err);

/* A process's events over SSE, resumed after any break from the last one seen. */
#pragma once

#include "cli/process/remote.h"

/* Starts a command, described as the API takes it, and stays until it ends. It reads `input_fd`, or nothing if that
 * is -1, and gets the signals that we catch. */
int stream_run_command(struct client *client, struct remote *remote, json_t *command, int input_fd, struct error *err);

/* The output of the process that `remote` names, from its start: what there is now, or with `follows` all of it. */
int stream_read_output(struct client *client, struct remote *remote, bool follows, struct error *err);

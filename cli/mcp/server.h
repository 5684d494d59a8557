/* The Model Context Protocol on standard input and output. */
#pragma once

#include "cli/mcp/estate.h"

/* Serves until the input ends or a signal asks, then cancels the calls under way and, unless it is kept, releases the
 * estate. Returns the exit code, or a negative errno. */
int server_run(struct estate *estate, struct error *err);

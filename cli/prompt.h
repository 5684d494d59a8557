/* Secrets come from standard input, since other users can see a command line. */
#pragma once

#include "lib/error.h"

#include <jansson.h>

/* One line from a terminal, which shows the prompt but not what is typed; otherwise all of the input, less one final
 * newline. `out` is a string of 1 to 8192 bytes. */
int prompt_secret(const char *prompt, json_t **out, struct error *err);

/* Help text, made from the command table. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

#define HELP_PURPOSE "Berth runs commands in sandboxes, each a microVM of its own."
#define HELP_ON_SANDBOXES "A SANDBOX is a name, an ID or a unique part of an ID."

void help_print_overview(FILE *out);
void help_print_command(FILE *out, const struct command *command);

/* Lists the verbs of two words that begin with this one. */
void help_print_family(FILE *out, const char *family);

/* Help text, made from the command table. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

void help_print_overview(FILE *out);
void help_print_command(FILE *out, const struct command *command);

/* Lists the verbs of two words that begin with this one, and returns whether there are any. */
bool help_print_family(FILE *out, const char *word);

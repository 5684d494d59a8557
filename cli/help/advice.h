/* "Did you mean", for commands and for names. */
#pragma once

#include "cli/arguments.h"

/* Says that no command has this name. `family` is its first word, if that one is right, or else NULL. */
void advice_report_unknown(const char *family, const char *word);

/* Reports a verb's failure. If it is that a name was not found, a second line gives the nearest there is. */
void advice_report_failure(const struct arguments *args, const struct error *err);

/* What the CLI itself says, on stderr. Control characters are escaped, so anyone's text may be passed. */
#pragma once

#include "cli/output/progress.h"

/* One line, after "berth: ". */
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* What a host needs to run Berth. A check changes nothing, and needs no privilege. */
#pragma once

#include "cli/host/settings.h"

#include <stdio.h>

#define EMULATION_WARNING                                                                                              \
    "sandboxes run under software emulation, which is slow and is not a security boundary. Run only code that you "    \
    "trust."

enum verdict { VERDICT_OK, VERDICT_WARNING, VERDICT_PROBLEM };

struct finding {
    const char *name; /* Of the check. */
    enum verdict verdict;
    char detail[512];
    const char *fix; /* NULL if all is well. It may have several lines. */
};

/* Passes every check's finding to `show`, and returns the number of problems. */
size_t checks_run(const struct site *site, const struct host_settings *settings,
                  void (*show)(const struct finding *finding, void *context), void *context);

const char *verdict_name(enum verdict verdict);
void finding_print(const struct finding *finding, FILE *to);

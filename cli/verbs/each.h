/* For verbs that take several sandboxes. */
#pragma once

#include "cli/arguments.h"
#include "cli/client/client.h"
#include "lib/id.h"

struct visit {
    const struct arguments *args;
    struct client *client;
    const char *operand;
    struct sandbox_id id;
};

/* Visits each operand. A failure is reported, the rest still go on, and the result is then EXIT_FAILURE. */
int each_sandbox(const struct arguments *args, bool may_be_missing, int (*visit)(const struct visit *, struct error *),
                 struct error *err);

/* For verbs that take several operands. */
#pragma once

#include "cli/arguments.h"
#include "cli/client/client.h"
#include "lib/id.h"

struct visit {
    const struct arguments *args;
    struct client *client;
    const char *operand;
    struct sandbox_id id; /* Set by each_sandbox(). */
};

typedef int visit_fn(const struct visit *visit, struct error *err);

/* Visits each operand. A failure is reported, the rest still go on, and the result is then EXIT_FAILURE. */
int each_operand(const struct arguments *args, visit_fn *visit, struct error *err);
int each_sandbox(const struct arguments *args, bool may_be_missing, visit_fn *visit, struct error *err);

/* Deletes `path` and prints `name`, which with --json is the member `key`. */
int visit_delete(const struct visit *visit, const char *path, const char *key, const char *name, struct error *err);

/* Which of a sandbox's files git would ignore, were they in the folder. */
#pragma once

#include "cli/project/folder.h"

#include <stdbool.h>

bool rules_are_in(const char *name);

/* Takes the ignored ones out of a set of names. The rules are the .gitignore files in the archive, then those that
 * this host has around the folder. `repository` is one of git_init()'s. */
int rules_apply(const struct scratch *repository, const struct folder *folder, int archive_fd, json_t *names,
                struct error *err);

/* Sets of paths in a project, as the keys of a JSON object. A path may hold any byte but NUL. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"

#include <jansson.h>

int names_add(json_t *names, const char *name, struct error *err);

/* Each name in a list of them that end in NUL, then NULL. `position` starts at 0. The list has a NUL past its end. */
char *names_next(const struct buffer *list, size_t *position);

/* A file of such a list, with "./" before each name, so that none is taken for an option or a pattern. */
int names_to_file(json_t *names, int *out, struct error *err);

/* For a name from a sandbox, with or without "./". Gives it without, or NULL if it is in a .git. Refuses one that
 * could lead out of the project. */
int name_admit(const char *name, const char **out, struct error *err);

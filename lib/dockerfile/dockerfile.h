/* A Dockerfile of one stage, as a recipe. It does no I/O. */
#pragma once

#include "lib/reader.h"
#include "lib/recipe.h"

#include <jansson.h>

#define DOCKERFILE_MAX_BYTES ((size_t)256 * 1024)

/* `arguments` is an object of strings that stand in for the defaults of ARG, or NULL. FROM's word, expanded, becomes
 * `from_image`, and each step's label is the number of its line. No COPY has its upload yet. A fault is ERROR_INVALID,
 * and names the line. `out` is for message_free(). */
int dockerfile_parse(struct span text, const json_t *arguments, Bus__Recipe **out, struct error *err);

/* What the dialects share in making a recipe. None of this does I/O. */
#pragma once

#include "lib/recipe.h"

#define OPEN_NETWORK_DOCUMENT "{\"egress\":{\"default_action\":\"allow\"}}"

/* Refuses a recipe that cannot be run, whatever its image holds. */
int recipe_check(const Bus__Recipe *recipe, struct error *err);

/* Lets a build's steps reach every public host. */
int recipe_open_network(Bus__Recipe *recipe, struct error *err);

/* Sets the origin from FROM's word: `scratch`, `base`, template:NAME, one of E2B's own images, or any other image. */
int recipe_set_origin(Bus__Recipe *recipe, const char *word, struct error *err);

/* Replaces the start command with a line for the shell, or adds a line that tests for readiness. */
int recipe_add_line(Bus__Recipe *recipe, Bus__Step__Kind kind, const char *line, struct error *err);

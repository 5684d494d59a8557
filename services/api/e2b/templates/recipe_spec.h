/* What the SDKs' template builder sends, as a recipe. */
#pragma once

#include "services/api/core/template/build.h"

#include <jansson.h>

/* `out` is for message_free(), and the login points into the JSON. */
int e2b_recipe_spec_parse(const json_t *body, Bus__Recipe **out, struct build_login *login, struct error *err);

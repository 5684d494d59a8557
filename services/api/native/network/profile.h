/* Profiles: policies that the operator wrote, as NAME.json in a directory, read each time that one is named. */
#pragma once

#include "lib/error.h"

#include <jansson.h>

/* Makes the document of a policy: its known fields, with the defaults filled in and the profiles that it names merged
 * into it. Their entries follow its own, and its own settings come before theirs. The result is still to be parsed. */
int profile_expand(const char *profiles_dir, const json_t *policy, json_t **out, struct error *err);

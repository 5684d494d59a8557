/* The environment of a command: the defaults for its user, then the sandbox's variables, then its own. */
#pragma once

#include "guest/system/account.h"
#include "proto/guest.pb-c.h"

/* Gives a NULL-terminated array of "NAME=value", in one allocation for free(). -EINVAL for a malformed name. */
int environment_build(const struct account *account, const Guest__Identity *identity, const Guest__Command *command,
                      char ***out, struct error *err);

/* Picks a host for work that any can do, since what it needs is in the blob store. */
#pragma once

#include "services/api/core/core.h"

/* Whether it is lost, or has left. */
bool host_is_gone(struct core *core, const char *name);

/* Replaces `host`, which may be empty, with another that is not lost. Every API makes the same choice for one `topic`.
 * False, with `host` as it was, if there is none. */
bool standin_choose(struct core *core, const char *topic, char host[NAME_SIZE]);

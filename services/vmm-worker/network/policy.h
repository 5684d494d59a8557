/* Changes to a sandbox's stored policy. None of this does I/O. */
#pragma once

#include "lib/error.h"
#include "proto/worker_store.pb-c.h"

/* What follows `stored` (NULL for a new sandbox) when it is given `wanted` (NULL for none), for message_free(). It has
 * the next revision, and each variable has a placeholder: the one that it had, if any. NULL without memory. */
Bus__StoredNetwork *network_succeed(const Bus__StoredNetwork *stored, const Bus__NetworkPolicy *wanted);

/* The sandbox's variables with the placeholders laid over them, for message_free(). NULL without memory. */
Bus__StoredEnvironment *network_environment(const Bus__StoredNetwork *stored, const Bus__StoredEnvironment *own);

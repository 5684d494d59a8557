/* Turns a create from a tenant's template into a create from one of its snapshots. */
#pragma once

#include "services/api/core/operation.h"

/* The request then points to `snapshot`. One that names a snapshot, a template of the hosts or a name that nobody has
 * is left as it is. The first use of a built-in template waits for its build. */
int template_resolve(const struct operation_caller *caller, Bus__CreateRequest *request, struct snapshot_id *snapshot,
                     struct error *err);

/* Erasing a tenant: its sandboxes, templates and snapshots, then what the hosts remember of it, and last its secrets
 * and keys. The account says that it has begun, and all else follows from what is left, so any API can go on with it.
 */
#pragma once

#include "services/api/core/tenant.h"

/* Works for about twenty seconds, and gives the account as it then is: ERASED, or ERASING if more is left. */
int erasure_round(struct core *core, const char *reference, Bus__Account **out, struct error *err);

/* A policy that comes from an upload may be behind the grants that the broker has acknowledged. */
#pragma once

#include "services/vmm-worker/lifecycle/sandbox.h"

/* If the broker has a later revision, this takes out of the unpacked `network` every secret that has lost a grant
 * there, gives it a revision that is later still, and tells the broker. Returns 1 then, else 0 or a negative errno. */
int grants_catch_up(struct sandbox *sandbox, Bus__StoredNetwork *network, struct error *err);

/* Whether a sandbox is still this host's, asked before each proxy starts.
 *
 * The check writes the owner's record back by compare-and-swap. A scheduler reads that record before it reads that the
 * lease is revoked. So either its swap comes first and the check fails, or ours does and it must look again, and then
 * finds the lease held. */
#pragma once

#include "services/gateway/control/station.h"

/* Calls `done` on the loop, perhaps at once, unless the station has gone by then. */
void ownership_confirm(struct station *station, void (*done)(struct station *station, bool is_ours));

/* A proxy's calls: look-ups, dials, leases and audit events. Each is judged here again, as if it came from the guest.
 */
#pragma once

#include "services/gateway/control/station.h"

/* A negative errno means that the proxy has broken the protocol. */
int call_handle(struct station *station, const Proxy__ToControl *message);

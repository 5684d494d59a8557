/* A tenant's requests in each minute of the clock. The APIs take shares of them from one record in KV, so that together
 * they never admit more, and most requests cost no call. */
#pragma once

#include "lib/bus.h"

/* ERROR_RATE, with the detail retry_after, if the minute's requests are used up. If KV is away, the request passes. */
int throttle_pass(struct bus *bus, struct tenant_id tenant, uint64_t per_minute, struct error *err);

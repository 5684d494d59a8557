/* Divides the machine's time. While other tenants use this API too, each one's requests start no faster than its part
 * of the CPUs can serve them, after a burst of a second's worth. A tenant that is alone never waits. */
#pragma once

#include "lib/deadline.h"
#include "lib/id.h"

#define PACE_WAIT_MAX_MS 10000

/* Starts as zeros. */
struct pace {
    uint64_t next_turn_us;
};

/* Each tenant's part of all the CPUs. With 0 nobody waits. */
void pace_start(uint64_t cpu_percent);

/* Books a request's turn, which may have passed. False if it is more than PACE_WAIT_MAX_MS away.
 * `admission_us` is how long the request took to get here, which is one call on the bus. When that grows, as it does on
 * a machine that is busy, turns grow with it, so that a tenant keeps only about one such call for each CPU in flight.
 */
bool pace_book(struct pace *pace, struct tenant_id tenant, uint64_t admission_us, struct deadline *turn);

/* Books another turn, for work whose cost is known beforehand. Returns the wait for it, in milliseconds. A request that
 * has got this far is not refused, so the wait ends at PACE_WAIT_MAX_MS, and later requests pay the rest. */
uint64_t pace_book_more(struct pace *pace, struct tenant_id tenant, uint64_t cpu_us);

/* Charges the next requests for one that took more CPU time than its turn paid for. */
void pace_settle(struct pace *pace, struct tenant_id tenant, uint64_t cpu_us);

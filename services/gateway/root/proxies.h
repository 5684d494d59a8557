/* The proxies' processes: at most one for each slot. */
#pragma once

#include "services/gateway/order.h"

#include <sys/types.h>

struct proxies {
    pid_t pids[SLOTS_MAX]; /* Of children not yet reaped, so none can have been reused. */
};

/* In the caller's network namespace. Returns control's end of its socket pair, or a negative errno. */
int proxies_start(struct proxies *proxies, uint32_t slot, uid_t user);
void proxies_stop(struct proxies *proxies, uint32_t slot);
void proxies_reap(struct proxies *proxies);

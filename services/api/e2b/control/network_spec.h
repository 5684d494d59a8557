/* E2B's rules of egress as a policy. What is allowed beats what is denied, and what neither names is allowed. */
#pragma once

#include "lib/error.h"
#include "proto/worker.pb-c.h"
#include "services/api/json/arena.h"

#include <jansson.h>

/* `network` and `allows_internet` are the request's values, or NULL. The result points into the arena, and its grants
 * are still to be bound. Its document is the nearest in the native dialect, and its source is
 * {network, allowInternetAccess}. */
int e2b_network_spec_parse(json_t *network, json_t *allows_internet, struct arena *arena, Bus__NetworkPolicy **out,
                           struct error *err);

/* The host's lease, without which none of its sandboxes reaches the network. It lapses one term after the last renewal
 * was sent. A scheduler waits for two before it gives the sandboxes to other hosts. */
#pragma once

#include "services/gateway/control/control.h"

/* Keeps control->tenure, for as long as the process lasts. */
int host_lease_start(struct control *control, struct error *err);

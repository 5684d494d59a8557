/* Makes a TCP connection, directly or through the operator's upstream proxy. It checks nothing. */
#pragma once

#include "lib/egress/resolver.h"
#include "services/gateway/control/control.h"

/* Runs once, perhaps at once. It owns `fd`, which is -1 with a failure. */
typedef void dial_done_fn(void *context, int fd, in_addr_t address, const struct error *failure);

/* Tries the addresses in turn. An upstream proxy is instead asked for the name, or without one the first address. */
void dial_start(struct control *control, const char *name, const struct addresses *addresses, uint16_t port,
                dial_done_fn *done, void *context);

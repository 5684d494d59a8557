/* The guest's name server. Only the address of an allowed name is ever asked of another.
 *
 * A name that is denied, or whose addresses are, is given a stand-in address. The client then connects to
 * the proxy all the same and is told why it is refused, which a failed look-up cannot do. */
#pragma once

#include "services/gateway/proxy/proxy.h"

struct flow;

void dns_on_datagram(evutil_socket_t fd, short what, void *argument);

/* DNS over TCP, as a stage of a flow. */
bool dns_step(struct flow *flow);
void dns_forget(struct flow *flow);

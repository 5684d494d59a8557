/* Ends the TCP connections to the outside that a restored guest still believes in. */
#pragma once

#include "lib/error.h"

#include <netinet/in.h>
#include <stdbool.h>

/* In network order. */
struct connection {
    in_addr_t local_address, remote_address;
    in_port_t local_port, remote_port;
};

/* Reads a line of /proc/net/tcp or tcp6. False unless it is of IPv4, leaves the guest and can still receive. */
bool connection_parse(const char *line, struct connection *out);

/* Makes each of them send a segment. The gateway resets those that it does not know, and the rest are unharmed. */
int connections_probe(struct error *err);

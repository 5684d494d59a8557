/* TCP ports on 127.0.0.1. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Checks that a server could listen on the port, and keeps every other `berth up` from choosing it until this process
 * ends. Returns 0, or -EADDRINUSE or another negative errno. */
int port_reserve(uint16_t port);

/* The same for some free port. */
int port_reserve_any(uint16_t *out);

bool port_answers(uint16_t port);

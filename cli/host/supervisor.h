/* The daemon that keeps a site's units running, copies their output to the logs and keeps the roster.
 * On SIGTERM it stops them and ends. It never touches a VM. */
#pragma once

#include "cli/host/site.h"

#include <stdint.h>

/* Longer than the supervisor needs to stop every unit. */
#define SUPERVISOR_GRACE_MS 30000

/* Forks the supervisor, which keeps none of the caller's descriptors, and returns once it is on the roster.
 * The units get the saved environment. No thread may have been started. */
int supervisor_start(const struct site *site, uint16_t bus_port, uint64_t log_max_bytes, struct error *err);

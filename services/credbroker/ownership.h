/* Fencing: a host that has lost a sandbox may still run a copy of it. The leader of the owners bucket decides. */
#pragma once

#include "lib/bus.h"

/* ERROR_FORBIDDEN unless the host owns the sandbox at that generation. */
int ownership_check(struct bus *bus, const char *sandbox_id, const char *host, uint64_t generation, struct error *err);

/* ERROR_MOVED if the sandbox has a higher generation by now. One that has no owner, yet or any more, passes. */
int ownership_check_latest(struct bus *bus, const char *sandbox_id, uint64_t generation, struct error *err);

/* ERROR_FORBIDDEN if the request came from a host, and another host owns the sandbox. */
int ownership_check_caller(const struct bus_caller *caller, const char *sandbox_id, struct error *err);

/* The same, but it also passes for a sandbox that was deleted after a move, which leaves an owner with no host. */
int ownership_check_deleter(const struct bus_caller *caller, const char *sandbox_id, struct error *err);

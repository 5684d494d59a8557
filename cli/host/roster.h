/* Which processes a site has: a record for each, in the run directory, that any user can read. A record outlives its
 * process and the supervisor, so it holds more than a process ID, which may be given out again. */
#pragma once

#include "cli/host/site.h"
#include "lib/deadline.h"

#define ROSTER_SUPERVISOR "supervisor"

struct roster_entry {
    pid_t pid; /* On reading, 0 unless that very process still runs. */
    bool is_ready;
    bool is_failing; /* It waits to be restarted, after several starts that soon failed. */
    unsigned restarts;
};

int roster_write(const struct site *site, const char *name, struct roster_entry entry);

/* A name with no record gives all zeros. */
struct roster_entry roster_read(const struct site *site, const char *name);

/* A descriptor for the process, or -ESRCH. */
int roster_open(const struct site *site, const char *name);

/* Asks the process to end, kills it after `grace_ms`, and returns once it is gone. It need not be running. */
int roster_stop(const struct site *site, const char *name, uint64_t grace_ms, struct error *err);

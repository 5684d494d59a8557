/* The workers' latest reports, mirrored from the hosts bucket. */
#pragma once

#include "lib/bucket.h"
#include "services/scheduler/placement.h"

struct fleet {
    struct bucket_watch *watch;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t host_count;
    Bus__Host **hosts; /* By name. */
    /* Shallow copies of those, with what this scheduler has sent or learnt since. They spread a burst. */
    Bus__Host **guesses;
    struct deadline guesses_expire;
};

int fleet_start(struct fleet *fleet, struct bus *bus, struct error *err);

/* As placement_choose(), in a time that does not grow with the fleet while most hosts have room. It refuses only on
 * reports that are current, and waits a little for a worker that is starting. */
int fleet_place(struct fleet *fleet, const struct demand *demand, struct placement *out, struct error *err);

/* The host has refused, or is silent: it is a last resort until it reports again, or for some seconds. */
void fleet_shun(struct fleet *fleet, const char *host);

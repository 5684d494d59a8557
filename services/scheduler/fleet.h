/* The workers' latest reports, mirrored from the hosts bucket. */
#pragma once

#include "lib/bucket.h"
#include "services/scheduler/placement.h"

struct fleet {
    struct bucket_watch *watch;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Bus__Host **hosts;
    size_t host_count;
};

int fleet_start(struct fleet *fleet, struct bus *bus, struct error *err);

/* As placement_choose(). It refuses only on reports that are current, and waits a little for a worker that is
 * starting. */
int fleet_place(struct fleet *fleet, const Bus__CreateRequest *request, struct placement *out, struct error *err);

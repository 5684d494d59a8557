/* Emptying a host. A drain is a series of rounds, each a request, so no service has to remember one. */
#pragma once

#include "lib/buffer.h"
#include "services/api/core/relocation.h"

enum departure_status {
    DEPARTURE_WAITING, /* The round ended before its turn. */
    DEPARTURE_MOVING,
    DEPARTURE_MOVED,
    DEPARTURE_MOVABLE, /* In a dry run. */
    DEPARTURE_BLOCKED,
    DEPARTURE_DELETED,
};

struct departure {
    struct relocation relocation;
    enum departure_status status;
    struct error why; /* Of a blocked one. */
};

/* Declare as `CLEANUP(drain_clear) struct drain drain = { 0 };`. */
struct drain {
    struct core *core;
    struct buffer storage;
    struct departure *departures;
    size_t count;
    size_t unlisted_count; /* Beyond FORECAST_SANDBOXES_MAX. */
};

void drain_clear(struct drain *drain);

/* Lists the host's sandboxes, the largest first, and then moves them or only says where they would go. */
int drain_round(struct core *core, const char *host, bool is_dry_run, struct drain *out, struct error *err);

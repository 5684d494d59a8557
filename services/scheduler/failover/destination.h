/* Which host a sandbox that exists should move to. */
#pragma once

#include "proto/scheduler.pb-c.h"
#include "services/scheduler/placement.h"

/* A private copy of the hosts' reports. */
struct survey {
    Bus__Host **hosts;
    size_t count;
};

struct destination {
    char host[NAME_SIZE];
    bool gives_up_memory;
};

/* Never the host that the move is from, nor one that has refused. The refusal says why no host will do. On success the
 * sandbox is charged to that host in the survey, so that a run of calls forecasts a run of moves. */
int destination_choose(struct survey *survey, const Bus__Sandbox *sandbox, const Bus__Move *move,
                       struct destination *out, struct error *err);

bool move_was_refused_by(const Bus__Move *move, const char *host);

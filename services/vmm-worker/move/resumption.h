/* How a sandbox goes on from an upload. This does no I/O. */
#pragma once

#include "services/vmm-worker/db/facts.h"

#define REASON_HOST_LOST "host_lost"

struct resumption {
    Bus__Sandbox__State state; /* With RUNNING and PAUSED its memory is loaded at once. */
    bool is_rewound;           /* Its guest is not the one that clients last spoke to. */
    bool wants_wake;           /* It was awake, and its upload is stowed. */
    bool wants_deletion;
};

/* `newest` is the record in KV, which has an upload, and `facts` are that upload's. It changes them to suit. */
struct resumption resumption_plan(const Bus__Sandbox *newest, uint64_t generation, bool gives_up_memory,
                                  struct facts *facts);

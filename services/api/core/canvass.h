/* One request to every host's worker. */
#pragma once

#include "services/api/core/core.h"

struct canvass {
    const char *method;
    const ProtobufCMessage *request;
    const ProtobufCMessageDescriptor *reply_type;
    /* Runs for one host at a time, with its reply or else its failure, which a lost host has at once. Returns 0 or
     * -ENOMEM. */
    int (*hear)(void *context, const char *host, const void *reply, const struct error *failure);
    void *context;
};

int canvass_run(struct core *core, const struct canvass *canvass, struct error *err);

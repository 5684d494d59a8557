/* bus_call() for the event loop. */
#pragma once

#include "services/gateway/control/control.h"

struct errand {
    const char *subject;
    const ProtobufCMessage *request; /* NULL for an empty one. */
    const ProtobufCMessageDescriptor *reply_type;
    unsigned absence_ms; /* How long to keep asking while nobody answers. */
    /* Runs once, perhaps at once, with the reply or else the failure. Both last only for the call. */
    void (*done)(void *context, const void *reply, const struct error *failure);
    void *context;
};

/* Copies what it needs. */
void errand_run(struct control *control, const struct errand *errand);

/* Calls to the worker that holds a sandbox. */
#pragma once

#include "proto/worker.pb-c.h"
#include "services/api/core/core.h"

Bus__Target sandbox_ref_target(const struct sandbox_ref *sandbox);

/* Sends a request once, with its `target` filled in, and waits for nothing. */
void worker_tell(const struct sandbox_ref *sandbox, const char *method, ProtobufCMessage *request);

/* bus_call() that fills in the request's `target` field, if it has one. A NULL request sends the Target. It follows
 * the sandbox to another host, and waits up to two minutes for a move, which do not count against the deadline. */
int worker_call(struct sandbox_ref *sandbox, const char *method, ProtobufCMessage *request,
                const ProtobufCMessageDescriptor *reply_type, void *reply, struct deadline deadline, struct error *err);

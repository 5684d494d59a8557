/* Long polls: requests that wait for something to happen to a sandbox's operations. They hold no thread. */
#pragma once

#include "lib/id.h"
#include "services/vmm-worker/worker.h"

#define POLL_WAIT_MAX_MS 120000

/* Reads what the request is about into `reply`, for message_free(). Returns 1 if that is what it waits for, 0 if not,
 * or a negative errno. */
typedef int poll_read_fn(struct db *db, const void *request, void *reply, struct error *err);

int polls_start(struct worker *worker, struct polls **out, struct error *err);

/* Copies the request. The caller gets what `read` finds, once it is ready or the time is up, and once that is
 * published. */
int polls_add(struct polls *polls, const struct bus_caller *caller, struct sandbox_id sandbox_id, poll_read_fn *read,
              const ProtobufCMessage *request, uint32_t wait_ms, struct error *err);

/* The sandbox has a new event. */
void polls_notify(struct polls *polls, struct sandbox_id sandbox_id);

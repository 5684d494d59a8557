/* Operations: starting them, and following them to their end. One of another tenant is ERROR_NOT_FOUND. */
#pragma once

#include "proto/worker.pb-c.h"
#include "services/api/core/idempotency.h"

bool operation_has_ended(const Bus__Operation *operation);

int operation_read(struct core *core, struct tenant_id tenant, struct operation_id id, Bus__Operation **out,
                   struct error *err);

/* Who asks for an operation. The claim gives the IDs, and a replayed one gets the operation that was started first. */
struct operation_caller {
    struct core *core;
    struct tenant_id tenant;
    const struct claim *claim;
    bool waits;    /* The call may linger, which saves operation_await() its round trip. */
    int client_fd; /* For operation_finish(), which gives up when the client hangs up. */
};

/* Whether the claim is a replay whose operation exists. */
bool operation_was_started(struct core *core, struct tenant_id tenant, const struct claim *claim);

/* These fill in the request's target, IDs and wait. */
int operation_create(const struct operation_caller *caller, const Bus__CreateRequest *request, Bus__Operation **out,
                     struct error *err);
int operation_act(const struct operation_caller *caller, struct sandbox_id id, const Bus__ActRequest *request,
                  Bus__Operation **out, struct error *err);

#define OPERATION_AWAIT_MS (10 * 60 * 1000)

/* Replaces the operation with its later self until it has ended, the client has hung up, or that long has passed. */
int operation_await(struct core *core, Bus__Operation **operation, int client_fd, struct error *err);

/* Awaits the operation, and returns 0 only if it has succeeded. Its failure is the call's. */
int operation_finish(const struct operation_caller *caller, Bus__Operation **operation, struct error *err);

/* operation_act(), then operation_finish(). `out` may be NULL. */
int operation_perform(const struct operation_caller *caller, struct sandbox_id id, const Bus__ActRequest *request,
                      Bus__Operation **out, struct error *err);

/* Where to ask about it. The sandbox may be gone, so the operation says. */
int operation_locate(struct core *core, const Bus__Operation *operation, struct sandbox_ref *out, struct error *err);

/* Asks the sandbox's host for events, waiting as the request says. */
int operation_events(struct sandbox_ref *sandbox, Bus__EventsRequest *request, Bus__Events **out, struct error *err);

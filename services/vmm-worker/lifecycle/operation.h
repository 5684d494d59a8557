/* Operations that have been accepted and have not ended: each sandbox's queue. */
#pragma once

#include "lib/log.h"
#include "services/vmm-worker/lifecycle/sandbox.h"

/* How many can wait for one sandbox. A delete may be one more, so that a full queue cannot keep a sandbox alive. */
#define OPERATIONS_QUEUED_MAX 32

struct operation {
    STAILQ_ENTRY(operation) link;
    struct operation_id id;
    Bus__Operation__Action action;
    uint64_t created_at_ms;
    uint64_t started_at_ms;
    bool is_automatic;    /* No client asked for it. */
    bool was_interrupted; /* An earlier worker had started it. */
    char request_id[REQUEST_ID_SIZE];
};

/* Commits the operation with the rest of `change`, and queues it. The caller holds record_lock, and then kicks the
 * runner. */
int operation_accept(struct sandbox *sandbox, struct operation_id id, Bus__Operation__Action action,
                     struct db_change change, struct error *err);

/* An operation of the worker's own. A recovery goes ahead of all that wait. */
int operation_accept_automatic(struct sandbox *sandbox, Bus__Operation__Action action, struct error *err);

/* Queues one that an earlier worker accepted. Returns 0 or -ENOMEM. */
int operation_requeue(struct sandbox *sandbox, const Bus__Operation *stored);

/* The one to run, or NULL. It lasts until the runner calls operation_drop_first(). */
struct operation *operation_first(struct sandbox *sandbox);
void operation_drop_first(struct sandbox *sandbox);

/* The result points into both arguments. */
Bus__Operation operation_to_record(const struct sandbox *sandbox, const struct operation *operation);

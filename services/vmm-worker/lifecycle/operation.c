#include "services/vmm-worker/lifecycle/operation.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/text.h"

static void enqueue(struct sandbox *sandbox, struct operation *operation)
{
    LOCK_SCOPE(&sandbox->lock);
    if (operation->action == BUS__OPERATION__ACTION__RECOVER)
        STAILQ_INSERT_HEAD(&sandbox->operations, operation, link);
    else
        STAILQ_INSERT_TAIL(&sandbox->operations, operation, link);
    sandbox->operation_count++;
}

static int check_queue(struct sandbox *sandbox, Bus__Operation__Action action, struct error *err)
{
    LOCK_SCOPE(&sandbox->lock);
    if (sandbox->is_away)
        return sandbox_refuse_moved(err);
    if (sandbox->state == BUS__SANDBOX__STATE__DELETED)
        return error_refuse(err, ERROR_NOT_FOUND, "no such sandbox");
    if (action == BUS__OPERATION__ACTION__RECOVER)
        return 0;
    if (sandbox->operation_count >= OPERATIONS_QUEUED_MAX + (action == BUS__OPERATION__ACTION__DELETE ? 1U : 0U))
        return error_refuse(err, ERROR_RATE, "%d operations already wait for this sandbox", OPERATIONS_QUEUED_MAX);
    return 0;
}

static int admit(struct sandbox *sandbox, const struct operation *draft, struct db_change change, struct error *err)
{
    int r = check_queue(sandbox, draft->action, err);
    if (r < 0)
        return r;
    CLEANUP(freep) struct operation *operation = malloc(sizeof(*operation));
    if (!operation)
        return error_no_memory(err);
    *operation = *draft;
    operation->created_at_ms = clock_unix_ms();
    text_copy(operation->request_id, sizeof(operation->request_id), log_get_request());

    Bus__Operation record = operation_to_record(sandbox, operation);
    change.operation = &record;
    change.event = BUS__EVENT__KIND__CREATED;
    r = sandbox_commit(sandbox, &change, err);
    if (r >= 0)
        enqueue(sandbox, TAKE(operation));
    return r;
}

int operation_accept(struct sandbox *sandbox, struct operation_id id, Bus__Operation__Action action,
                     struct db_change change, struct error *err)
{
    return admit(sandbox, &(struct operation){ .id = id, .action = action }, change, err);
}

int operation_accept_automatic(struct sandbox *sandbox, Bus__Operation__Action action, struct error *err)
{
    LOCK_SCOPE(&sandbox->record_lock);
    struct operation draft = { .id = operation_id_new(), .action = action, .is_automatic = true };
    return admit(sandbox, &draft, (struct db_change){ 0 }, err);
}

int operation_requeue(struct sandbox *sandbox, const Bus__Operation *stored)
{
    struct operation *operation = malloc(sizeof(*operation));
    if (!operation)
        return -ENOMEM;
    *operation = (struct operation){ .action = stored->action,
                                     .created_at_ms = stored->created_at_ms,
                                     .was_interrupted = stored->started_at_ms != 0,
                                     .started_at_ms = stored->started_at_ms };
    text_copy(operation->id.text, ID_SIZE, stored->id);
    enqueue(sandbox, operation);
    return 0;
}

struct operation *operation_first(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    return STAILQ_FIRST(&sandbox->operations);
}

void operation_drop_first(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    struct operation *first = STAILQ_FIRST(&sandbox->operations);
    STAILQ_REMOVE_HEAD(&sandbox->operations, link);
    sandbox->operation_count--;
    free(first);
}

Bus__Operation operation_to_record(const struct sandbox *sandbox, const struct operation *operation)
{
    Bus__Operation record = BUS__OPERATION__INIT;
    record.format = RECORD_FORMAT;
    record.id = operation->id.text;
    record.tenant = sandbox->tenant.text;
    record.sandbox_id = sandbox->id.text;
    record.host = sandbox->worker->host_name;
    record.action = operation->action;
    record.created_at_ms = operation->created_at_ms;
    record.started_at_ms = operation->started_at_ms;
    return record;
}

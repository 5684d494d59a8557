#include "services/vmm-worker/network/withdrawals.h"

#include "lib/log.h"
#include "proto/broker.pb-c.h"

#define CALL_MS 5000

struct withdrawal withdrawal_of(const struct sandbox *sandbox)
{
    return (struct withdrawal){ sandbox->id, sandbox->tenant, sandbox->generation };
}

/* A refusal that would be the same next time counts as done. */
static int tell_broker(struct bus *bus, const struct withdrawal *withdrawal, struct deadline deadline,
                       struct error *err)
{
    Bus__GrantsRequest request = BUS__GRANTS_REQUEST__INIT;
    request.tenant = withdrawal->tenant.text;
    request.sandbox_id = withdrawal->sandbox.text;
    request.generation = withdrawal->generation;
    request.is_deleted = true;
    int r = bus_call(bus, SUBJECT_BROKER ".grants_set", &request.base, &bus__empty__descriptor, NULL, deadline, err);
    if (r >= 0 || (err->kind != ERROR_MOVED && err->kind != ERROR_FORBIDDEN && err->kind != ERROR_INVALID))
        return r;
    log_warn("%s: its grants are not withdrawn: %s", request.sandbox_id, err->message);
    return 0;
}

int withdrawal_schedule(const struct sandbox *sandbox, const char *operation_id, struct error *err)
{
    struct withdrawal withdrawal = withdrawal_of(sandbox);
    int r = db_add_withdrawal(sandbox->worker->db, &withdrawal, operation_id, err);
    /* The broker's record would outlast a power cut, so this one must. */
    return r < 0 ? r : db_sync(sandbox->worker->db, err);
}

int withdrawal_send(const struct sandbox *sandbox, struct deadline deadline, struct error *err)
{
    struct withdrawal withdrawal = withdrawal_of(sandbox);
    return tell_broker(sandbox->worker->bus, &withdrawal, deadline, err);
}

int withdrawals_send_due(struct worker *worker, struct error *err)
{
    struct withdrawal withdrawal = { 0 };
    int failure = 0;
    int r;
    while ((r = db_next_withdrawal(worker->db, &withdrawal, err)) > 0) {
        /* So that no power cut can bring back the operation whose end made it due. */
        r = db_sync(worker->db, err);
        if (r >= 0)
            r = tell_broker(worker->bus, &withdrawal, deadline_in(CALL_MS), err);
        if (r >= 0)
            r = db_drop_withdrawal(worker->db, &withdrawal, err);
        if (r < 0 && (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_TIMEOUT))
            return r;
        failure = r < 0 ? r : failure;
    }
    return r < 0 ? r : failure;
}

#include "services/vmm-worker/move/release.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/vmm-worker/blob/blob.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/move/fence.h"
#include "services/vmm-worker/move/shipment.h"
#include "services/vmm-worker/network/peers.h"

#include <string.h>

static int hand_over(struct sandbox *sandbox, struct error *err)
{
    /* Most goes while the sandbox still runs, and a store that is down never stops it. */
    bool is_running = facts_state(&sandbox->facts) == BUS__SANDBOX__STATE__RUNNING;
    shipment_settle(sandbox, &(struct error){ 0 });
    int r = is_running ? shipment_now(sandbox, err) : 0;
    if (r >= 0)
        r = shipment_begin(sandbox, true, err);
    if (r < 0)
        return r;

    /* This collects the gateway's last audit events. */
    peers_count(sandbox, &(Bus__Counters)BUS__COUNTERS__INIT);
    fence_set_away(sandbox, true);
    shipment_put(sandbox, true);
    r = shipment_settle(sandbox, err);
    if (r < 0)
        fence_set_away(sandbox, false);
    return r;
}

/* Another scheduler may still ask for the move that one has given up. */
static void refuse_from_now_on(struct sandbox *sandbox, struct operation_id move_id, const struct error *failure)
{
    struct error err = { 0 };
    log_warn("%s: cannot release it: %s", sandbox->id.text, failure->message);
    sandbox->custody.refusal = *failure;
    sandbox->facts.refused_move = move_id;
    sandbox->next_mend = deadline_in(0);
    if (db_apply(sandbox->worker->db, sandbox->id.text, &(struct db_change){ .facts = &sandbox->facts }, &err) < 0)
        log_warn("%s: cannot record that: %s", sandbox->id.text, err.message);
}

static int release(struct sandbox *sandbox, uint64_t generation, struct operation_id move_id, struct error *err)
{
    if (sandbox->generation != generation)
        return sandbox_refuse_moved(err);
    if (sandbox->is_away) {
        LOCK_SCOPE(&sandbox->record_lock);
        bool is_released = sandbox->record->upload && sandbox->record->upload->is_released;
        return is_released ? 0 : sandbox_refuse_moved(err);
    }
    if (sandbox_state(sandbox) == BUS__SANDBOX__STATE__DELETED)
        return error_refuse(err, ERROR_NOT_FOUND, "no such sandbox");
    if (strcmp(sandbox->facts.refused_move.text, move_id.text) == 0) {
        const char *cause = sandbox->custody.refusal.message;
        return error_refuse(err, ERROR_PRECONDITION, "%s", cause[0] ? cause : "this move has failed before");
    }

    int r = hand_over(sandbox, err);
    if (r < 0) {
        r = transfer_refuse(err);
        refuse_from_now_on(sandbox, move_id, err);
    }
    return r;
}

int release_sandbox(struct sandbox *sandbox, uint64_t generation, struct operation_id move_id, struct error *err)
{
    struct worker *worker = sandbox->worker;
    if (!blob_store_is_shared(worker->blobs))
        return error_refuse(err, ERROR_PRECONDITION, "the host %s has no store that others can reach (store.url)",
                            worker->host_name);
    int r = runner_borrow(sandbox, transfer_deadline(worker), err);
    if (r < 0)
        return r;
    r = release(sandbox, generation, move_id, err);
    runner_give_back(sandbox);
    return r;
}

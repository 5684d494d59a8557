#include "services/vmm-worker/move/adopt.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "proto/scheduler.pb-c.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/move/arrival.h"
#include "services/vmm-worker/move/fence.h"
#include "services/vmm-worker/move/grants.h"
#include "services/vmm-worker/move/shipment.h"
#include "services/vmm-worker/network/peers.h"

#include <string.h>

#define ENFORCE_TIMEOUT_MS 5000

/* One adoption of a sandbox runs at a time, and its repeats wait. They share its failure: otherwise a refusal that
 * takes longer than a scheduler waits would never be heard. */
struct turn {
    LIST_ENTRY(turn) link;
    const Bus__Target *target;
    bool is_taken;
    int result;
    struct error *err;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    LIST_HEAD(, turn) all;
} turns = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

static bool is_for(const struct turn *turn, const Bus__Target *target)
{
    return strcmp(turn->target->sandbox_id, target->sandbox_id) == 0;
}

static bool is_taken(const Bus__Target *target)
{
    const struct turn *turn;
    LIST_FOREACH (turn, &turns.all, link)
        if (turn->is_taken && is_for(turn, target))
            return true;
    return false;
}

static int turn_take(struct turn *turn, struct deadline deadline)
{
    LOCK_SCOPE(&turns.lock);
    LIST_INSERT_HEAD(&turns.all, turn, link);
    while (turn->result == 0 && is_taken(turn->target))
        if (deadline_cond_wait(deadline, &turns.ended, &turns.lock) < 0)
            turn->result = error_set(turn->err, -ETIMEDOUT, "the sandbox is still being adopted");
    turn->is_taken = turn->result == 0;
    return turn->result;
}

static void turn_end(struct turn *turn, int result)
{
    LOCK_SCOPE(&turns.lock);
    LIST_REMOVE(turn, link);
    struct turn *repeat;
    LIST_FOREACH (repeat, &turns.all, link) {
        if (turn->is_taken && result < 0 && repeat->result == 0 && is_for(repeat, turn->target) &&
            repeat->target->generation == turn->target->generation) {
            repeat->result = result;
            *repeat->err = *turn->err;
        }
    }
    pthread_cond_broadcast(&turns.ended);
}

static int check_owner(struct worker *worker, const Bus__Target *target, struct error *err)
{
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    int r = bucket_get(worker->bus, BUCKET_OWNERS, target->sandbox_id, &bus__owner__descriptor, &owner, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    bool is_ours = owner && owner->generation == target->generation && strcmp(owner->host, worker->host_name) == 0;
    return is_ours ? 0 : sandbox_refuse_moved(err);
}

static int commit_return(struct sandbox *sandbox, uint64_t generation, struct error *err)
{
    LOCK_SCOPE(&sandbox->record_lock);
    struct facts facts = sandbox->facts;
    Bus__Sandbox record = *sandbox->record;
    Bus__Upload upload;
    facts.is_frozen = false;
    /* The other hosts may have found its upload damaged, so the next does not build on it. */
    if (!facts.is_stowed) {
        facts.uploaded = (struct uploaded_volumes){ 0 };
        facts.is_uploaded = sandbox->custody.has_paused_upload = false;
        sandbox->custody.doubts_store = true;
    }
    record.generation = generation;
    if (record.upload) {
        upload = *record.upload;
        upload.is_released = false;
        record.upload = &upload;
    }
    int r = sandbox_commit(sandbox, &(struct db_change){ .record = &record, .facts = &facts }, err);
    if (r < 0)
        return r;
    sandbox->facts = facts;
    sandbox->generation = generation;
    sandbox->is_away = false;
    return 0;
}

/* No other host has run it, so this copy is the newest. It is taken back whatever the broker and the gateway say:
 * without them it has less access, not more. */
static int take_back(struct sandbox *sandbox, uint64_t generation, struct error *err)
{
    struct worker *worker = sandbox->worker;
    CLEANUP(message_freep) Bus__StoredNetwork *network = NULL;
    int r = db_get_network(worker->db, sandbox->id.text, &network, err);
    if (r >= 0)
        r = commit_return(sandbox, generation, err);
    if (r < 0)
        return r;
    sandbox->needs_mending = true;
    sandbox->next_mend = deadline_in(0);

    struct error failure = { 0 };
    r = grants_catch_up(sandbox, network, &failure);
    if (r > 0)
        r = shipment_commit_network(sandbox, network, &failure);
    if (peers_enforce(sandbox, network, deadline_in(ENFORCE_TIMEOUT_MS), &failure) < 0 || r < 0)
        log_warn("%s: while taking it back: %s", sandbox->id.text, failure.message);
    log_info("%s: taken back", sandbox->id.text);
    return 0;
}

/* Returns 1 if the copy is the sandbox again, 0 if it is gone, or a negative errno. */
static int settle_copy(struct sandbox *copy, const Bus__Sandbox *newest, uint64_t generation, struct error *err)
{
    int r = runner_borrow(copy, transfer_deadline(copy->worker), err);
    if (r < 0)
        return r;
    if (sandbox_state(copy) == BUS__SANDBOX__STATE__DELETED) {
        r = 0;
    } else if (newest->generation <= copy->generation) {
        r = take_back(copy, generation, err);
        r = r < 0 ? r : 1;
    } else {
        fence_set_away(copy, true);
        r = fence_discard(copy, err);
    }
    runner_give_back(copy);
    return r;
}

static int adopt(struct worker *worker, const Bus__AdoptRequest *request, struct sandbox **out, struct error *err)
{
    const Bus__Target *target = request->target;
    CLEANUP(sandbox_unrefp) struct sandbox *copy = registry_find(worker->registry, target->sandbox_id);
    if (copy && copy->generation >= target->generation)
        return registry_find_target(worker->registry, target, out, err);

    CLEANUP(message_freep) Bus__Sandbox *newest = NULL;
    int r = check_owner(worker, target, err);
    if (r >= 0)
        r = bucket_get(worker->bus, BUCKET_SANDBOXES, target->sandbox_id, &bus__sandbox__descriptor, &newest, NULL,
                       err);
    if (r < 0)
        return r;
    if (strcmp(newest->tenant, target->tenant) != 0)
        return error_refuse(err, ERROR_NOT_FOUND, "no such sandbox");

    r = copy ? settle_copy(copy, newest, target->generation, err) : 0;
    if (r == 0)
        return arrival_run(worker, request, newest, out, err) < 0 ? transfer_refuse(err) : 0;
    if (r > 0)
        *out = TAKE(copy);
    return r < 0 ? r : 0;
}

int adopt_sandbox(struct worker *worker, const Bus__AdoptRequest *request, struct sandbox **out, struct error *err)
{
    struct turn turn = { .target = request->target, .err = err };
    int r = turn_take(&turn, transfer_deadline(worker));
    if (r == 0)
        r = adopt(worker, request, out, err);
    turn_end(&turn, r);
    return r;
}

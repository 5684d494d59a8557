#include "services/vmm-worker/move/keeper.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/workqueue.h"
#include "services/vmm-worker/blob/blob.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/move/shipment.h"
#include "services/vmm-worker/move/stow.h"

#define CROWDED_RETRY_MS 1000

/* Each failure doubles the pause, up to about a minute. */
#define RETRY_MS 1000U
#define RETRY_DOUBLINGS_MAX 6

static void wait_until(struct sandbox *sandbox, struct deadline at)
{
    alarms_set(sandbox->worker->alarms, &sandbox->alarm, at);
}

static void note_result(struct sandbox *sandbox, int result, const struct error *failure)
{
    struct custody *custody = &sandbox->custody;
    if (result >= 0) {
        custody->failure_count = 0;
        return;
    }
    if (custody->failure_count < RETRY_DOUBLINGS_MAX)
        log_warn("%s: cannot put it in the store, and will keep trying: %s", sandbox->id.text, failure->message);
    custody->next_try = deadline_in(RETRY_MS << custody->failure_count);
    custody->failure_count += custody->failure_count < RETRY_DOUBLINGS_MAX;
    wait_until(sandbox, custody->next_try);
}

void keeper_collect(struct sandbox *sandbox)
{
    struct error err = { 0 };
    if (shipment_is_done(sandbox))
        note_result(sandbox, shipment_settle(sandbox, &err), &err);
}

void keeper_note_operation(struct sandbox *sandbox)
{
    sandbox->custody.operation_count++;
    sandbox->custody.has_paused_upload = false;
    sandbox->custody.is_key_known_absent = false;
}

static void put_in_background(void *argument)
{
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = argument;
    shipment_put(sandbox, false);
    sandbox->worker->upload_count--;
}

static int begin(struct sandbox *sandbox, struct error *err)
{
    struct worker *worker = sandbox->worker;
    if (worker->upload_count++ >= UPLOADS_AT_ONCE) {
        worker->upload_count--;
        wait_until(sandbox, deadline_in(CROWDED_RETRY_MS));
        return 0;
    }
    sandbox->custody.next_checkpoint = deadline_in(worker->settings->checkpoint_interval_ms);
    int r = shipment_begin(sandbox, false, err);
    if (r < 0) {
        worker->upload_count--;
        /* Its VM may need mending. */
        runner_kick(sandbox);
    } else if (workqueue_submit(worker->uploaders, put_in_background, sandbox_ref(sandbox)) < 0) {
        put_in_background(sandbox);
    }
    return r;
}

static int tend_awake(struct sandbox *sandbox, struct error *err)
{
    struct custody *custody = &sandbox->custody;
    if (!blob_store_is_shared(sandbox->worker->blobs) || custody->has_paused_upload)
        return 0;
    if (!sandbox->awake_since_ms)
        sandbox->awake_since_ms = clock_unix_ms();
    if (!custody->next_checkpoint.at_ms)
        custody->next_checkpoint = deadline_in(sandbox->worker->settings->checkpoint_interval_ms);
    if (deadline_passed(custody->next_checkpoint))
        return sandbox->needs_mending ? 0 : begin(sandbox, err);
    wait_until(sandbox, custody->next_checkpoint);
    return 0;
}

static int tend_asleep(struct sandbox *sandbox, struct error *err)
{
    struct custody *custody = &sandbox->custody;
    struct facts *facts = &sandbox->facts;
    custody->next_checkpoint.at_ms = 0;
    sandbox->awake_since_ms = 0;
    CLEANUP(data_key_clear) struct data_key key = { 0 };
    int r = custody->is_key_known_absent ? 0 : sandbox_fetch_key(sandbox, &key, err);
    if (r < 0)
        return r;
    custody->is_key_known_absent = !key.is_set;

    /* The tenant may have brought its key since. */
    if (key.is_set && !shipment_is_sealed(sandbox))
        facts->is_uploaded = false;
    if (!facts->is_uploaded)
        return key.is_set || blob_store_is_shared(sandbox->worker->blobs) ? begin(sandbox, err) : 0;
    return key.is_set ? stow_put_away(sandbox, &key, err) : 0;
}

void keeper_tend(struct sandbox *sandbox)
{
    const struct facts *facts = &sandbox->facts;
    if (sandbox->custody.shipment || facts->is_stowed || facts->owes_recovery || !facts->place.disk.text[0])
        return;
    if (!deadline_passed(sandbox->custody.next_try)) {
        wait_until(sandbox, sandbox->custody.next_try);
        return;
    }
    struct error err = { 0 };
    int r = facts->has_vm ? tend_awake(sandbox, &err) : tend_asleep(sandbox, &err);
    if (r < 0)
        note_result(sandbox, r, &err);
}

#include "services/vmm-worker/lifecycle/sandbox.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/names.h"
#include "lib/text.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/lifecycle/capacity.h"
#include "services/vmm-worker/lifecycle/lifetime.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/publish/report.h"
#include "services/vmm-worker/storage/storage.h"

/* How long giving up a place waits for the scheduler to be told. */
#define REPORT_WAIT_MS 1000

static void take_record(struct sandbox *sandbox, Bus__Sandbox *record)
{
    message_free(sandbox->record);
    sandbox->record = record;

    LOCK_SCOPE(&sandbox->lock);
    sandbox->state = record->state;
    sandbox->has_lifetime = record->lifetime != NULL;
    sandbox->sleeps_through_use = record->lifetime && !record->lifetime->wakes_on_use;
    if (record->idle) {
        sandbox->idle_timeout_ms = record->idle->timeout_ms;
        sandbox->idle_deletes = record->idle->deletes;
    }
}

/* By way of the alarm, since a channel's callback must not be the one to drop the last reference. */
static void on_channel_break(void *context)
{
    struct sandbox *sandbox = context;
    alarms_set(sandbox->worker->alarms, &sandbox->alarm, deadline_in(0));
}

struct sandbox *sandbox_new(struct worker *worker, const Bus__Sandbox *record)
{
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = malloc(sizeof(*sandbox));
    if (!sandbox)
        return NULL;
    *sandbox = (struct sandbox){
        .generation = record->generation,
        .worker = worker,
        .channel = channel_new(),
        .alarm = { .ring = runner_ring, .context = worker },
        .references = 1,
        .slot = -1,
        .record_lock = PTHREAD_MUTEX_INITIALIZER,
        .readings = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER },
        .machine_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .runner_left = PTHREAD_COND_INITIALIZER,
        .custody = { .uploaded = PTHREAD_COND_INITIALIZER },
    };
    STAILQ_INIT(&sandbox->operations);
    text_copy(sandbox->id.text, ID_SIZE, record->id);
    text_copy(sandbox->alarm.key, ID_SIZE, record->id);
    text_copy(sandbox->parent_id.text, ID_SIZE, record->parent_id);
    text_copy(sandbox->tenant.text, ID_SIZE, record->tenant);

    Bus__Sandbox *copy = sandbox->channel ? message_copy(&record->base) : NULL;
    if (!copy)
        return NULL;
    take_record(sandbox, copy);
    sandbox->used_at_ms = record->expires_at_ms ? record->expires_at_ms - sandbox->idle_timeout_ms : clock_unix_ms();
    channel_on_break(sandbox->channel, on_channel_break, sandbox);
    return TAKE(sandbox);
}

struct sandbox *sandbox_ref(struct sandbox *sandbox)
{
    sandbox->references++;
    return sandbox;
}

void sandbox_unrefp(struct sandbox **reference)
{
    struct sandbox *sandbox = TAKE(*reference);
    if (!sandbox || --sandbox->references > 0)
        return;
    channel_freep(&sandbox->channel);
    alarms_cancel(sandbox->worker->alarms, &sandbox->alarm);
    revoked_clear(&sandbox->revoked);
    message_free(sandbox->record);
    message_free(sandbox->readings.last);
    free(sandbox);
}

Bus__Sandbox__State sandbox_state(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    return sandbox->state;
}

/* Guests can fill a disk that the pool shares with the database, and a delete must still be recorded. */
static int apply(struct sandbox *sandbox, const struct db_change *change, struct error *err)
{
    struct worker *worker = sandbox->worker;
    int r = db_apply(worker->db, sandbox->id.text, change, err);
    bool has_room = r == -ENOSPC && storage_yield_reserve(worker->settings->pool_dir);
    return has_room ? db_apply(worker->db, sandbox->id.text, change, err) : r;
}

int sandbox_commit(struct sandbox *sandbox, const struct db_change *change, struct error *err)
{
    if (!change->record)
        return apply(sandbox, change, err);

    CLEANUP(message_freep) Bus__Sandbox *record = message_copy(&change->record->base);
    if (!record)
        return error_no_memory(err);
    {
        LOCK_SCOPE(&sandbox->lock);
        record->expires_at_ms = sandbox->used_at_ms + record->idle->timeout_ms;
    }
    lifetime_follow_state(record);

    struct db_change stamped = *change;
    stamped.record = record;
    int r = apply(sandbox, &stamped, err);
    if (r >= 0)
        take_record(sandbox, TAKE(record));
    return r;
}

struct machine *sandbox_swap_machine(struct sandbox *sandbox, struct machine *machine)
{
    LOCK_SCOPE(&sandbox->machine_lock);
    struct machine *before = sandbox->machine;
    sandbox->machine = machine;
    if (machine)
        sandbox->slot = (int)machine_place(machine)->slot;
    return before;
}

void sandbox_note_loss(struct sandbox *sandbox, const char *reason, const char *cause)
{
    const struct worker_settings *settings = sandbox->worker->settings;
    struct facts *facts = &sandbox->facts;
    uint64_t now_ms = clock_unix_ms();
    /* However long it took, a recovery that failed is one more in the row. */
    if (!facts->owes_recovery && now_ms - facts->lost_at_ms > settings->recovery_window_ms)
        facts->loss_count = 0;
    facts->lost_at_ms = now_ms;
    bool recovers = facts->loss_count++ < settings->recoveries;

    char message[sizeof(facts->failure_message)];
    if (recovers || settings->recoveries == 0)
        text_copy(message, sizeof(message), cause);
    else
        text_format(message, sizeof(message), "a crash loop: its VM was lost %u times in a row; the last time, %s",
                    facts->loss_count, cause);
    log_warn("%s has lost its VM (%s): %s", sandbox->id.text, reason, message);
    facts_drop_memory(facts);
    facts_set_failure(facts, reason, message);
    facts->owes_recovery = recovers;
    if (!recovers)
        facts->loss_count = 0;
    struct lifecycle_event event = {
        .action = reason, .state = facts_state(facts), .is_automatic = true, .error = message
    };
    audit_note(sandbox->worker->audit, sandbox->id, audit_record_of_lifecycle(&event));

    /* Before its slot can be another VM's, which a later worker would then take for this one. */
    struct error err = { 0 };
    if (db_apply(sandbox->worker->db, sandbox->id.text, &(struct db_change){ .facts = &sandbox->facts }, &err) < 0)
        log_error("%s: cannot record its failure: %s", sandbox->id.text, err.message);
}

Bus__Amounts sandbox_amounts(const Bus__Resources *size, size_t count)
{
    Bus__Amounts amounts = BUS__AMOUNTS__INIT;
    amounts.sandboxes = count;
    amounts.vcpu = count * size->vcpu;
    amounts.memory_mib = count * size->memory_mib;
    amounts.storage_mib = count * size->disk_mib;
    return amounts;
}

int sandbox_reserve(struct sandbox *sandbox, struct share share, struct error *err)
{
    struct worker *worker = sandbox->worker;
    if (worker->is_evacuating)
        return error_refuse(err, ERROR_CAPACITY, "the host is shutting down");
    if (sandbox->reserved.memory_mib)
        return 0;
    int r = capacity_take(worker->capacity, share, err);
    if (r < 0)
        return r;
    sandbox->reserved = share;
    report_changed(worker->report);
    return 0;
}

void sandbox_release(struct sandbox *sandbox)
{
    if (!sandbox->reserved.memory_mib)
        return;
    capacity_give_back(sandbox->worker->capacity, sandbox->reserved);
    sandbox->reserved = (struct share){ 0 };
    /* Whoever frees a place on a full host expects the next create to get it. */
    report_flush(sandbox->worker->report, deadline_in(REPORT_WAIT_MS));
}

int sandbox_check_reachable(Bus__Sandbox__State state, struct error *err)
{
    switch (state) {
    case BUS__SANDBOX__STATE__DELETED:
        return error_refuse(err, ERROR_NOT_FOUND, "no such sandbox");
    case BUS__SANDBOX__STATE__STOPPING:
    case BUS__SANDBOX__STATE__STOPPED:
    case BUS__SANDBOX__STATE__FAILED:
    case BUS__SANDBOX__STATE__DELETING:
        return sandbox_refuse_call(state, err);
    default:
        return 0;
    }
}

int sandbox_refuse_call(Bus__Sandbox__State state, struct error *err)
{
    int r = error_refuse(err, ERROR_CONFLICT, "the sandbox is not running: its state is %s", state_name(state));
    error_add_detail(err, "reason", "sandbox_not_running");
    error_add_detail(err, "state", state_name(state));
    return r;
}

int sandbox_check_here(const struct sandbox *sandbox, struct error *err)
{
    return sandbox->is_away ? sandbox_refuse_moved(err) : 0;
}

int sandbox_refuse_moved(struct error *err)
{
    return error_refuse(err, ERROR_MOVED, "the sandbox has moved");
}

int sandbox_fetch_key(const struct sandbox *sandbox, struct data_key *out, struct error *err)
{
    struct deadline deadline = deadline_in(sandbox->worker->settings->step_timeout_ms / 4);
    return data_key_fetch(sandbox->worker->bus, sandbox->tenant.text, deadline, out, err);
}

int sandbox_flush_guest(struct sandbox *sandbox, struct deadline deadline, struct error *err)
{
    /* A write that the pool cannot take would be an I/O error in the guest. */
    int r = machines_check_room(sandbox->worker->machines, err);
    if (r < 0)
        return r;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_SYNC;
    request.sync = &(Guest__Empty)GUEST__EMPTY__INIT;
    return channel_ask(sandbox->channel, &request, NULL, deadline, err);
}

int sandbox_ask_usage(struct sandbox *sandbox, struct deadline deadline, Guest__Reply **reply, struct error *err)
{
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_USAGE;
    request.usage = &(Guest__Empty)GUEST__EMPTY__INIT;

    CLEANUP(message_freep) Guest__Reply *answer = NULL;
    int r = channel_ask(sandbox->channel, &request, &answer, deadline, err);
    if (r < 0)
        return r;
    if (answer->result_case != GUEST__REPLY__RESULT_USAGE)
        return error_set(err, -EPROTO, "the guest did not report its usage");
    *reply = TAKE(answer);
    return 0;
}

#include "services/vmm-worker/lifecycle/lifetime.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/vmm-worker/lifecycle/operation.h"

#include <sys/param.h>

/* A run that a use begins must be long enough to serve it. */
#define LATER_RUN_MIN_MS (5ULL * 60 * 1000)

/* For an ending that fails, as a suspend does on a full pool. */
#define RETRY_MS 30000

void lifetime_follow_state(Bus__Sandbox *record)
{
    Bus__Lifetime *lifetime = record->lifetime;
    if (!lifetime)
        return;
    bool is_between_runs =
        record->state == BUS__SANDBOX__STATE__SUSPENDED || record->state == BUS__SANDBOX__STATE__STOPPED;
    if (record->state == BUS__SANDBOX__STATE__RUNNING && !lifetime->ends_at_ms) {
        lifetime->ends_at_ms = clock_unix_ms() + lifetime->timeout_ms;
        lifetime->ended_at_ms = 0;
    } else if (is_between_runs && !lifetime->ended_at_ms) {
        lifetime->ends_at_ms = 0;
        lifetime->ended_at_ms = clock_unix_ms();
        lifetime->timeout_ms = MAX(lifetime->timeout_ms, LATER_RUN_MIN_MS);
    }
}

int lifetime_configure(Bus__Sandbox *record, const Bus__ConfigureRequest *request, Bus__Lifetime *room,
                       struct error *err)
{
    if (record->lifetime) {
        *room = *record->lifetime;
    } else if (request->lifetime_ms && !request->only_lengthens) {
        bus__lifetime__init(room);
        room->ending = record->idle->deletes ? BUS__LIFETIME__ENDING__DELETE : BUS__LIFETIME__ENDING__SUSPEND;
        room->wakes_on_use = true;
    } else if (request->retention_ms) {
        return error_refuse(err, ERROR_INVALID, "a sandbox needs a timeout before it can have a retention");
    } else {
        return 0;
    }
    record->lifetime = room;

    uint64_t ends_at_ms = clock_unix_ms() + request->lifetime_ms;
    if (request->lifetime_ms && !(request->only_lengthens && ends_at_ms < room->ends_at_ms)) {
        room->timeout_ms = request->lifetime_ms;
        if (room->ends_at_ms || record->state == BUS__SANDBOX__STATE__PAUSED)
            room->ends_at_ms = ends_at_ms;
    }
    if (request->sets_retention)
        room->retention_ms = request->retention_ms;
    return 0;
}

/* Returns when the action is due, or 0 if there is none. */
static uint64_t find_due(struct sandbox *sandbox, Bus__Operation__Action *action)
{
    LOCK_SCOPE(&sandbox->record_lock);
    const Bus__Lifetime *lifetime = sandbox->record->lifetime;
    *action = BUS__OPERATION__ACTION__DELETE;
    if (!lifetime->ends_at_ms)
        return lifetime->ended_at_ms && lifetime->retention_ms ? lifetime->ended_at_ms + lifetime->retention_ms : 0;

    /* One that has failed has no memory to save. */
    if (lifetime->ending == BUS__LIFETIME__ENDING__SUSPEND && sandbox->facts.has_vm)
        *action = BUS__OPERATION__ACTION__SUSPEND;
    else if (lifetime->ending != BUS__LIFETIME__ENDING__DELETE)
        *action = BUS__OPERATION__ACTION__STOP;
    return lifetime->ends_at_ms;
}

bool lifetime_tend(struct sandbox *sandbox)
{
    Bus__Operation__Action action;
    uint64_t due_at_ms = find_due(sandbox, &action);
    if (!due_at_ms)
        return false;
    uint64_t not_before_ms = due_at_ms == sandbox->tried_ending.due_at_ms ? sandbox->tried_ending.at_ms + RETRY_MS : 0;
    if (clock_unix_ms() < MAX(due_at_ms, not_before_ms)) {
        alarms_set_unix(sandbox->worker->alarms, &sandbox->alarm, MAX(due_at_ms, not_before_ms));
        return false;
    }

    sandbox->tried_ending.due_at_ms = due_at_ms;
    sandbox->tried_ending.at_ms = clock_unix_ms();
    {
        LOCK_SCOPE(&sandbox->lock);
        sandbox->wants_wake = false;
    }
    struct error err = { 0 };
    if (operation_accept_automatic(sandbox, action, &err) < 0)
        log_warn("%s: cannot end its lifetime: %s", sandbox->id.text, err.message);
    return true;
}

/* Changes to a sandbox's record that need no operation. */
#include "lib/cleanup.h"
#include "services/vmm-worker/lifecycle/idle.h"
#include "services/vmm-worker/lifecycle/lifetime.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/rpc/rpc.h"

#define EXPOSURES_MAX 64

/* Fills `list` with the record's exposures and the new one, in the order of their ports. A closed one makes room. */
static int merge_exposure(Bus__Sandbox *record, Bus__Exposure *added, Bus__Exposure *list[EXPOSURES_MAX + 1],
                          struct error *err)
{
    if (added->port < 1 || added->port > UINT16_MAX)
        return error_refuse(err, ERROR_INVALID, "a port is from 1 to 65535");
    added->created_at_ms = added->updated_at_ms = record->updated_at_ms;

    size_t count = 0;
    bool needs_room = record->n_exposures >= EXPOSURES_MAX;
    for (size_t i = 0; i < record->n_exposures && count < EXPOSURES_MAX; i++) {
        Bus__Exposure *exposure = record->exposures[i];
        if (exposure->port == added->port)
            added->created_at_ms = exposure->created_at_ms;
        else if (needs_room && !exposure->is_open)
            needs_room = false;
        else
            list[count++] = exposure;
    }
    if (count == EXPOSURES_MAX)
        return error_refuse(err, ERROR_QUOTA, "a sandbox can have %d open ports", EXPOSURES_MAX);

    size_t at = count;
    for (; at > 0 && list[at - 1]->port > added->port; at--)
        list[at] = list[at - 1];
    list[at] = added;
    record->exposures = list;
    record->n_exposures = count + 1;
    return 0;
}

int rpc_configure(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__ConfigureRequest *request = message;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    int r = registry_find_target(worker->registry, request->target, &sandbox, err);
    if (r < 0)
        return r;

    LOCK_SCOPE(&sandbox->record_lock);
    if (sandbox->is_away)
        return sandbox_refuse_moved(err);
    Bus__Sandbox record = *sandbox->record;
    if (record.state == BUS__SANDBOX__STATE__DELETING || record.state == BUS__SANDBOX__STATE__DELETED)
        return sandbox_check_reachable(record.state, err);
    record.updated_at_ms = clock_unix_ms();

    Bus__Exposure *exposures[EXPOSURES_MAX + 1];
    Bus__Exposure added;
    if (request->exposure) {
        added = *request->exposure;
        r = merge_exposure(&record, &added, exposures, err);
        if (r < 0)
            return r;
    }
    Bus__Lifetime lifetime;
    r = lifetime_configure(&record, request, &lifetime, err);
    if (r < 0)
        return r;
    Bus__IdlePolicy idle = *record.idle;
    if (request->idle_timeout_ms) {
        idle.timeout_ms = request->idle_timeout_ms;
        record.idle = &idle;
        idle_restart_clock(sandbox);
    }

    r = sandbox_commit(sandbox, &(struct db_change){ .record = &record }, err);
    if (r < 0)
        return r;
    runner_kick(sandbox);
    return outbox_reply(worker->outbox, caller, &sandbox->record->base, err);
}

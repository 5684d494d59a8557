/* The methods that concern the whole host. */
#include "lib/cleanup.h"
#include "services/vmm-worker/db/meters.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/lifecycle/runner.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/publish/report.h"
#include "services/vmm-worker/publish/republish.h"
#include "services/vmm-worker/rpc/rpc.h"
#include "services/vmm-worker/tenancy/bookkeeper.h"

struct slot_list {
    uint32_t *slots;
    size_t count;
    bool is_incomplete;
};

static void add_recorded_slot(struct sandbox *sandbox, void *context)
{
    struct slot_list *list = context;
    int slot = sandbox->slot;
    if (slot < 0)
        return;
    uint32_t *slots = reallocarray(list->slots, list->count + 1, sizeof(*slots));
    if (!slots) {
        list->is_incomplete = true;
        return;
    }
    slots[list->count++] = (uint32_t)slot;
    list->slots = slots;
}

int rpc_slots(void *context, const struct bus_caller *caller, const void *request, struct error *err)
{
    (void)request;
    struct worker *worker = context;
    struct slot_list list = { 0 };
    /* Choosing a driver can take seconds, and needs the gateway. Until then the database stands in. */
    if (worker->machines)
        list.is_incomplete = machines_list_slots(worker->machines, &list.slots, &list.count) < 0;
    else
        registry_visit(worker->registry, add_recorded_slot, &list);
    CLEANUP(freep) uint32_t *slots = list.slots;
    if (list.is_incomplete)
        return error_no_memory(err);

    Bus__Slots reply = BUS__SLOTS__INIT;
    reply.slots = slots;
    reply.n_slots = list.count;
    bus_reply(caller, &reply.base);
    return 0;
}

int rpc_evacuate(void *context, const struct bus_caller *caller, const void *request, struct error *err)
{
    struct worker *worker = context;
    int r = runner_evacuate(worker, err);
    return r < 0 ? r : outbox_reply(worker->outbox, caller, request, err);
}

int rpc_rebuild(void *context, const struct bus_caller *caller, const void *request, struct error *err)
{
    struct worker *worker = context;
    int r = republish_now(worker, err);
    if (r < 0 || (r = db_requeue_usage(worker->db, 0, err)) < 0)
        return r;
    report_changed(worker->report);
    bookkeeper_start_over(worker->bookkeeper);
    return outbox_reply(worker->outbox, caller, request, err);
}

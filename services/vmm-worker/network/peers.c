#include "services/vmm-worker/network/peers.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/workqueue.h"
#include "proto/broker.pb-c.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/tenancy/standing.h"

#define COUNTERS_TIMEOUT_MS 2000
#define RESYNC_TIMEOUT_MS 30000

/* `counters` is NULL for a method that gives none. */
static int call_for_slot(struct worker *worker, const char *method, unsigned slot, Bus__Counters **counters,
                         struct deadline deadline, struct error *err)
{
    Bus__SlotRequest request = BUS__SLOT_REQUEST__INIT;
    request.slot = slot;
    return bus_call(worker->bus, subject_of_gateway(worker->host_name, method).text, &request.base,
                    counters ? &bus__counters__descriptor : &bus__empty__descriptor, counters, deadline, err);
}

/* The firewall only counts what it stops, so the log gets a summary whenever that count is seen to have grown. */
static void audit_refused_packets(struct sandbox *sandbox, uint64_t refused_count)
{
    uint64_t audited_count = atomic_exchange(&sandbox->audited_packet_count, refused_count);
    /* A new gateway counts from zero. */
    if (refused_count < audited_count)
        audited_count = 0;
    if (refused_count == audited_count)
        return;

    Bus__AuditEvent event = BUS__AUDIT_EVENT__INIT;
    event.kind = BUS__AUDIT_EVENT__KIND__EGRESS;
    event.time_ms = clock_unix_ms();
    event.reason = "the firewall stopped packets that were forged, over a rate, or neither TCP nor DNS";
    event.count = refused_count - audited_count;
    audit_note(sandbox->worker->audit, sandbox->id, audit_record_of_traffic(&event));
}

int peers_attach(void *worker, unsigned slot, struct deadline deadline, struct error *err)
{
    int r = call_for_slot(worker, "attach", slot, NULL, deadline, err);
    return r < 0 ? error_wrap(err, r, "cannot give the VM its firewall") : 0;
}

void peers_detach(void *context, unsigned slot, struct deadline deadline)
{
    struct worker *worker = context;
    CLEANUP(message_freep) Bus__Counters *counters = NULL;
    struct error err = { 0 };
    if (call_for_slot(worker, "detach", slot, &counters, deadline, &err) < 0)
        log_warn("the gateway did not let go of slot %u: %s", slot, err.message);

    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find_slot(worker->registry, slot);
    if (!sandbox)
        return;
    /* Here, and not once the machine is destroyed: by then the slot may be another sandbox's. */
    sandbox->slot = -1;
    if (counters)
        audit_refused_packets(sandbox, counters->packets_refused);
    sandbox->audited_packet_count = 0;
}

static void resync(void *context)
{
    struct worker *worker = context;
    struct error err = { 0 };
    /* A gateway that is away does this by itself when it starts. */
    if (bus_call(worker->bus, subject_of_gateway(worker->host_name, "resync").text, NULL, &bus__empty__descriptor, NULL,
                 deadline_in(RESYNC_TIMEOUT_MS), &err) < 0)
        log_warn("the gateway did not compare its slots: %s", err.message);
}

void peers_resync(struct worker *worker)
{
    if (workqueue_submit(worker->pool, resync, worker) < 0)
        log_warn("the gateway did not compare its slots: the pool is full");
}

bool peers_count(struct sandbox *sandbox, Bus__Counters *out)
{
    int slot = sandbox->slot;
    CLEANUP(message_freep) Bus__Counters *counters = NULL;
    struct error err = { 0 };
    if (slot < 0 ||
        call_for_slot(sandbox->worker, "counters", (unsigned)slot, &counters, deadline_in(COUNTERS_TIMEOUT_MS), &err) <
            0 ||
        sandbox->slot != slot)
        return false;
    audit_refused_packets(sandbox, counters->packets_refused);
    *out = *counters;
    return true;
}

int peers_binding(const struct sandbox *sandbox, const Bus__StoredNetwork *stored, struct buffer *ranges,
                  Bus__Binding *out, struct error *err)
{
    int r = standing_ranges(sandbox->worker, sandbox->tenant.text, ranges, err);
    if (r < 0)
        return r;
    Bus__Binding binding = BUS__BINDING__INIT;
    binding.slot = (uint32_t)sandbox->slot;
    binding.tenant = sandbox->tenant.text;
    binding.sandbox_id = sandbox->id.text;
    binding.generation = sandbox->generation;
    binding.revision = stored->network->revision;
    binding.policy = stored->network->policy;
    binding.ca_certificate = stored->ca_certificate;
    binding.ca_key = stored->ca_key;
    binding.allow_private = (const char *)ranges->data;
    *out = binding;
    return 0;
}

int peers_set_grants(struct sandbox *sandbox, const Bus__StoredNetwork *stored, struct deadline deadline,
                     struct error *err)
{
    if (!stored->had_grants)
        return 0;
    Bus__GrantsRequest request = BUS__GRANTS_REQUEST__INIT;
    request.tenant = sandbox->tenant.text;
    request.sandbox_id = sandbox->id.text;
    request.parent_id = sandbox->parent_id.text;
    request.generation = sandbox->generation;
    request.revision = stored->network->revision;
    request.grants = stored->network->policy->grants;
    request.n_grants = stored->network->policy->n_grants;
    int r = bus_call(sandbox->worker->bus, SUBJECT_BROKER ".grants_set", &request.base, &bus__empty__descriptor, NULL,
                     deadline, err);
    return r < 0 ? error_wrap(err, r, "cannot set the sandbox's grants") : 0;
}

int peers_enforce(struct sandbox *sandbox, const Bus__StoredNetwork *stored, struct deadline deadline,
                  struct error *err)
{
    if (sandbox->slot < 0)
        return 0;
    CLEANUP(buffer_clear) struct buffer ranges = { 0 };
    Bus__Binding binding;
    int r = peers_binding(sandbox, stored, &ranges, &binding, err);
    if (r == 0)
        r = bus_call(sandbox->worker->bus, subject_of_gateway(sandbox->worker->host_name, "enforce").text,
                     &binding.base, &bus__empty__descriptor, NULL, deadline, err);
    return r < 0 ? error_wrap(err, r, "cannot enforce the policy") : 0;
}

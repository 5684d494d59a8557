/* The methods for a sandbox's policy and its audit log. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/db/audit.h"
#include "services/vmm-worker/db/connections.h"
#include "services/vmm-worker/db/sealed.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/move/fence.h"
#include "services/vmm-worker/network/peers.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/publish/polls.h"
#include "services/vmm-worker/rpc/rpc.h"

#include <inttypes.h>
#include <string.h>

#define KEY_TIMEOUT_MS 10000

int rpc_policy_get(void *context, const struct bus_caller *caller, const void *target, struct error *err)
{
    struct worker *worker = context;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    CLEANUP(message_freep) Bus__StoredNetwork *stored = NULL;
    int r = registry_find_target(worker->registry, target, &sandbox, err);
    if (r >= 0)
        r = db_get_network(worker->db, sandbox->id.text, &stored, err);
    if (r >= 0)
        bus_reply(caller, &stored->network->base);
    return r;
}

int rpc_binding(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__SlotRequest *request = message;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find_slot(worker->registry, request->slot);
    CLEANUP(message_freep) Bus__StoredNetwork *stored = NULL;
    int r = sandbox ? db_get_network(worker->db, sandbox->id.text, &stored, err) : 0;
    if (r < 0)
        return r;
    if (!stored || !stored->ca_key.len)
        return error_refuse(err, ERROR_NOT_FOUND, "slot %" PRIu32 " holds no sandbox", request->slot);
    CLEANUP(buffer_clear) struct buffer ranges = { 0 };
    Bus__Binding binding;
    r = peers_binding(sandbox, stored, &ranges, &binding, err);
    if (r < 0)
        return r;
    binding.slot = request->slot;
    bus_reply(caller, &binding.base);
    return 0;
}

int rpc_audit_add(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__AuditAddRequest *request = message;
    struct sandbox_id id;
    if (sandbox_id_parse(request->sandbox_id, &id) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed sandbox ID");

    json_auto_t *records = json_array();
    CLEANUP(freep) Bus__Connection **connections = calloc(request->n_events + 1, sizeof(void *));
    size_t connection_count = 0;
    if (!connections)
        return error_no_memory(err);
    for (size_t i = 0; i < request->n_events; i++) {
        Bus__AuditEvent *event = request->events[i];
        if (event->connection) {
            event->connection->time_ms = event->time_ms;
            connections[connection_count++] = event->connection;
        } else if (json_array_append_new(records, audit_record_of_traffic(event)) < 0) {
            return error_refuse(err, ERROR_INVALID, "event %zu is not of a kind that a gateway may add", i);
        }
    }
    char once[ID_SIZE];
    text_format(once, sizeof(once), "%" PRIx64, request->batch);
    int r = connection_count == 0 ? 0
                                  : db_add_connections(worker->db, id.text, connections, connection_count,
                                                       worker->settings->connection_records, err);
    if (r == 0 && json_array_size(records) > 0)
        r = audit_append(worker->audit, id, records, once, err);
    return r < 0 ? r : outbox_reply(worker->outbox, caller, &((Bus__Empty)BUS__EMPTY__INIT).base, err);
}

static int read_audit(struct db *db, const void *request, void *reply, struct error *err)
{
    Bus__AuditPage **page = reply;
    int r = db_list_audit(db, request, page, err);
    if (r < 0 || !audit_page_is_sealed(*page))
        return r < 0 ? r : (*page)->n_records > 0 || (*page)->finished;

    /* They were sealed during the wait, and this thread cannot wait for the key. The caller asks again. */
    while ((*page)->n_records > 0)
        free((char *)(*page)->records[--(*page)->n_records]);
    (*page)->last_seq = ((const Bus__AuditRequest *)request)->after;
    (*page)->more = true;
    (*page)->finished = false;
    return 1;
}

/* Returns 1 if the page has sealed records and is answered, 0 if it has none, or a negative errno. */
static int reply_if_sealed(struct worker *worker, const struct bus_caller *caller, const Bus__AuditRequest *request,
                           struct error *err)
{
    CLEANUP(message_freep) Bus__AuditPage *page = NULL;
    int r = db_list_audit(worker->db, request, &page, err);
    if (r < 0 || !audit_page_is_sealed(page))
        return r < 0 ? r : 0;
    CLEANUP(data_key_clear) struct data_key key = { 0 };
    r = data_key_fetch(worker->bus, request->tenant, deadline_in(KEY_TIMEOUT_MS), &key, err);
    if (r >= 0)
        r = audit_page_unseal(page, request->sandbox_id, &key, err);
    if (r >= 0)
        r = outbox_reply(worker->outbox, caller, &page->base, err);
    return r < 0 ? error_wrap(err, r, "cannot open the sealed audit log") : 1;
}

int rpc_audit(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__AuditRequest *request = message;
    struct sandbox_id id;
    if (sandbox_id_parse(request->sandbox_id, &id) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed sandbox ID");

    int r = fence_check_here(worker, id.text, err);
    if (r < 0)
        return r;

    /* Whatever happened before the request is in its answer. */
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find(worker->registry, id.text);
    Bus__Counters unused;
    if (sandbox && strcmp(sandbox->tenant.text, request->tenant) == 0)
        peers_count(sandbox, &unused);
    audit_drain(worker->audit);
    r = reply_if_sealed(worker, caller, request, err);
    if (r != 0)
        return r < 0 ? r : 0;
    return polls_add(worker->polls, caller, id, read_audit, &request->base, request->wait_ms, err);
}

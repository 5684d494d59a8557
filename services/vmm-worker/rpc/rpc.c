#include "services/vmm-worker/rpc/rpc.h"

#include "lib/cleanup.h"
#include "proto/audit.pb-c.h"
#include "proto/gateway.pb-c.h"
#include "proto/inspect.pb-c.h"
#include "proto/move.pb-c.h"
#include "proto/scheduler.pb-c.h"
#include "proto/worker.pb-c.h"
#include "services/vmm-worker/inspect/inspect.h"
#include "services/vmm-worker/rpc/move.h"

/* Some wait for the gateway, which needs others of them to answer. */
#define THREADS_MAX 128

static const struct bus_method methods[] = {
    { "guest", &bus__guest_request__descriptor, rpc_guest, .is_inline = true },
    { "create", &bus__create_request__descriptor, rpc_create },
    { "act", &bus__act_request__descriptor, rpc_act },
    { "await", &bus__await_request__descriptor, rpc_await },
    { "events", &bus__events_request__descriptor, rpc_events },
    { "configure", &bus__configure_request__descriptor, rpc_configure },
    { "stats", &bus__target__descriptor, rpc_stats },
    { "session_create", &bus__session_create_request__descriptor, rpc_session_create },
    { "session_get", &bus__session_request__descriptor, rpc_session_get },
    { "session_attach", &bus__session_request__descriptor, rpc_session_attach },
    { "session_close", &bus__session_request__descriptor, rpc_session_close },
    { "session_revoke", &bus__session_request__descriptor, rpc_session_revoke },
    { "session_list", &bus__session_list_request__descriptor, rpc_session_list },
    { "policy_get", &bus__target__descriptor, rpc_policy_get },
    { "binding", &bus__slot_request__descriptor, rpc_binding },
    { "audit", &bus__audit_request__descriptor, rpc_audit },
    { "audit_add", &bus__audit_add_request__descriptor, rpc_audit_add },
    { "snapshot_delete", &bus__snapshot_request__descriptor, rpc_snapshot_delete },
    { "diff", &bus__diff_request__descriptor, rpc_diff },
    { "view_open", &bus__view_request__descriptor, rpc_view_open },
    { "view_call", &bus__guest_request__descriptor, rpc_view_call, .is_inline = true },
    { "view_close", &bus__view_request__descriptor, rpc_view_close, .is_inline = true },
    { "slots", &bus__empty__descriptor, rpc_slots },
    { "evacuate", &bus__empty__descriptor, rpc_evacuate },
    { "release", &bus__release_request__descriptor, rpc_release },
    { "adopt", &bus__adopt_request__descriptor, rpc_adopt },
    { "fence", &bus__target__descriptor, rpc_fence },
    { "cordon", &bus__cordon_request__descriptor, rpc_cordon },
    { "rejoin", &bus__empty__descriptor, rpc_rejoin },
    { "rebuild", &bus__empty__descriptor, rpc_rebuild },
    { "tenant_review", &bus__tenant_request__descriptor, rpc_tenant_review },
    { "tenant_erase", &bus__tenant_request__descriptor, rpc_tenant_erase },
    { "audit_logs", &bus__tenant_request__descriptor, rpc_audit_logs },
    { "trace", &bus__trace_request__descriptor, rpc_trace },
};

int rpc_serve(struct worker *worker, struct error *err)
{
    int r = cordon_load(worker, err);
    if (r < 0)
        return r;
    return bus_serve(worker->bus, subject_of_worker(worker->host_name, NULL).text, methods, ARRAY_SIZE(methods),
                     THREADS_MAX, worker, err);
}

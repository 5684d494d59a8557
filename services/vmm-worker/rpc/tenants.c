/* The methods that concern all that one tenant has here, and the trace of connections. */
#include "services/vmm-worker/db/tenants.h"
#include "lib/account.h"
#include "lib/cleanup.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/db/connections.h"
#include "services/vmm-worker/db/sealed.h"
#include "services/vmm-worker/depot/depot.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/rpc/rpc.h"
#include "services/vmm-worker/snapshot/store.h"
#include "services/vmm-worker/tenancy/standing.h"

static int tenant_check(const Bus__TenantRequest *request, struct error *err)
{
    if (tenant_id_parse(request->tenant, &(struct tenant_id){ "" }) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed tenant ID");
    return 0;
}

int rpc_tenant_review(void *worker, const struct bus_caller *caller, const void *message, struct error *err)
{
    const Bus__TenantRequest *request = message;
    int r = tenant_check(request, err);
    if (r == 0 && (r = standing_review(worker, request->tenant, err)) == 0)
        bus_reply(caller, NULL);
    return r;
}

int rpc_tenant_erase(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__TenantRequest *request = message;
    CLEANUP(message_freep) Bus__Account *account = NULL;
    int r = tenant_check(request, err);
    if (r < 0 || (r = account_read(worker->bus, request->tenant, &account, err)) < 0)
        return r;
    if (account->state < BUS__ACCOUNT__STATE__ERASING)
        return error_refuse(err, ERROR_PRECONDITION, "the tenant is not being erased");
    if (!worker->is_started)
        return error_refuse(err, ERROR_UNAVAILABLE, "the worker is still starting");

    audit_drain(worker->audit);
    r = db_erase_tenant(worker->db, request->tenant, err);
    if (r == 0)
        r = depot_erase(request->tenant, err);
    if (r < 0)
        return r;
    snapshots_sweep(worker);
    r = db_scrub(worker->db, err);
    return r < 0 ? r : outbox_reply(worker->outbox, caller, &((Bus__Empty)BUS__EMPTY__INIT).base, err);
}

int rpc_audit_logs(void *context, const struct bus_caller *caller, const void *request, struct error *err)
{
    const struct worker *worker = context;
    CLEANUP(message_freep) Bus__SandboxIds *page = NULL;
    int r = db_list_audit_logs(worker->db, request, &page, err);
    if (r == 0)
        bus_reply(caller, &page->base);
    return r;
}

int rpc_trace(void *context, const struct bus_caller *caller, const void *request, struct error *err)
{
    const struct worker *worker = context;
    CLEANUP(message_freep) Bus__Connections *found = NULL;
    int r = db_trace_connections(worker->db, request, &found, err);
    if (r == 0)
        bus_reply(caller, &found->base);
    return r;
}

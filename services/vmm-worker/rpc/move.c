#include "services/vmm-worker/rpc/move.h"

#include "lib/cleanup.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/move/adopt.h"
#include "services/vmm-worker/move/fence.h"
#include "services/vmm-worker/move/release.h"
#include "services/vmm-worker/publish/outbox.h"

#include <string.h>

static int check_target(struct worker *worker, const Bus__Target *target, struct error *err)
{
    if (!target || tenant_id_parse(target->tenant, &(struct tenant_id){ "" }) < 0 ||
        sandbox_id_parse(target->sandbox_id, &(struct sandbox_id){ "" }) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed tenant or sandbox ID");
    return worker->is_started ? 0 : error_refuse(err, ERROR_UNAVAILABLE, "the worker is still starting");
}

static int reply_with_record(struct sandbox *sandbox, const struct bus_caller *caller, struct error *err)
{
    LOCK_SCOPE(&sandbox->record_lock);
    return outbox_reply(sandbox->worker->outbox, caller, &sandbox->record->base, err);
}

int rpc_release(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__ReleaseRequest *request = message;
    struct operation_id move_id;
    if (operation_id_parse(request->move_id, &move_id) < 0)
        return error_refuse(err, ERROR_INVALID, "malformed move ID");
    int r = check_target(worker, request->target, err);
    if (r < 0)
        return r;

    /* One that is away may be so by an earlier copy of this request. */
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find(worker->registry, request->target->sandbox_id);
    if (!sandbox || strcmp(sandbox->tenant.text, request->target->tenant) != 0) {
        r = fence_check_here(worker, request->target->sandbox_id, err);
        return r < 0 ? r : error_refuse(err, ERROR_NOT_FOUND, "no such sandbox");
    }
    r = release_sandbox(sandbox, request->target->generation, move_id, err);
    return r < 0 ? r : reply_with_record(sandbox, caller, err);
}

int rpc_adopt(void *worker, const struct bus_caller *caller, const void *message, struct error *err)
{
    const Bus__AdoptRequest *request = message;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    int r = check_target(worker, request->target, err);
    if (r >= 0)
        r = adopt_sandbox(worker, request, &sandbox, err);
    if (r < 0)
        return r;
    return reply_with_record(sandbox, caller, err);
}

int rpc_fence(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__Target *target = message;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = registry_find(worker->registry, target->sandbox_id);
    int r = 0;
    if (!target->sandbox_id[0])
        r = fence_all(worker, err);
    else if (sandbox)
        r = fence_one(sandbox, err);
    if (r >= 0)
        bus_reply(caller, NULL);
    return r;
}

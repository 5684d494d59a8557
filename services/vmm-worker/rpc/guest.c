/* Relays clients' calls to a guest, unread. This runs on the bus's thread: it takes no lock that is held across I/O. */
#include "lib/cleanup.h"
#include "services/vmm-worker/audit/audit.h"
#include "services/vmm-worker/channel/answer.h"
#include "services/vmm-worker/lifecycle/idle.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/rpc/rpc.h"

#include <string.h>
#include <sys/param.h>

#define CALL_TIMEOUT_MAX_MS 600000

/* Under the lock, so that whoever then stops the sandbox or revokes the session finds the call, and fails it. */
static int relay(struct sandbox *sandbox, const struct channel_call *call, const Bus__GuestRequest *request,
                 struct error *err)
{
    LOCK_SCOPE(&sandbox->lock);
    if (sandbox->is_away)
        return sandbox_refuse_moved(err);
    if (call->label && revoked_has(&sandbox->revoked, call->label))
        return rpc_refuse_ended_session(ERROR_FORBIDDEN, err);
    /* Readers may see their commands end while the guest shuts down. */
    bool is_last_read = sandbox->state == BUS__SANDBOX__STATE__STOPPING && !request->is_use;
    int r = is_last_read ? 0 : sandbox_check_reachable(sandbox->state, err);
    bool is_asleep =
        sandbox->state == BUS__SANDBOX__STATE__SUSPENDING || sandbox->state == BUS__SANDBOX__STATE__SUSPENDED;
    if (request->is_use && is_asleep && sandbox->sleeps_through_use)
        r = sandbox_refuse_call(sandbox->state, err);
    if (r >= 0 && request->exec)
        r = audit_queue_exec(sandbox->worker->audit, sandbox->id, request->exec, err);
    if (r >= 0)
        r = channel_relay(sandbox->channel, call, err);
    if (r >= 0 && request->is_use)
        idle_note_use_locked(sandbox);
    return r;
}

int rpc_guest(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__GuestRequest *request = message;
    if (strlen(request->session_id) >= ID_SIZE)
        return error_refuse(err, ERROR_INVALID, "malformed session ID");
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    int r = registry_find_target(worker->registry, request->target, &sandbox, err);
    if (r < 0)
        return r;

    struct bus_caller *held = malloc(sizeof(*held));
    if (!held)
        return error_no_memory(err);
    *held = *caller;
    struct channel_call call = {
        .message = { request->message.data, request->message.len },
        .data = { request->data.data, request->data.len },
        .label = request->session_id[0] ? request->session_id : NULL,
        .deadline = deadline_in(MIN(request->timeout_ms, CALL_TIMEOUT_MAX_MS)),
        .done = answer_bus_caller,
        .context = held,
    };
    r = relay(sandbox, &call, request, err);
    if (r < 0)
        free(held);
    return r;
}

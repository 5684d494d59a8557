#include "services/api/core/relocation.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/relocation.h"
#include "lib/text.h"
#include "proto/scheduler.pb-c.h"
#include "services/api/core/directory.h"
#include "services/api/core/fleet.h"

#include <string.h>
#include <sys/param.h>

/* A scheduler that dies under a call is replaced by the next call's. */
#define WAIT_MS 2000
#define ANSWER_MS 5000
#define PAUSE_MS 200

static int relocation_ask(struct relocation *relocation, uint32_t wait_ms, struct error *err)
{
    const struct sandbox_ref *sandbox = &relocation->sandbox;
    Bus__MoveRequest request = BUS__MOVE_REQUEST__INIT;
    request.sandbox_id = sandbox->id.text;
    request.generation = sandbox->generation;
    request.move_id = relocation->id.text;
    request.needs_room = relocation->needs_room;
    request.wait_ms = wait_ms;
    CLEANUP(message_freep) Bus__Owner *owner = NULL;
    int r = bus_call(sandbox->core->bus, SUBJECT_FAILOVER ".move", &request.base, &bus__owner__descriptor, &owner,
                     deadline_in(wait_ms + ANSWER_MS), err);
    if (r < 0)
        return r == -ETIMEDOUT ? -EINPROGRESS : r;
    if (owner->move && !owner->move->is_stalled)
        return -EINPROGRESS;
    if (!owner->move && strcmp(owner->host, sandbox->host) != 0)
        return text_copy(relocation->host, sizeof(relocation->host), owner->host);
    if (owner->failure)
        return failure_to_error(owner->failure, err);
    return error_refuse(err, ERROR_CONFLICT, "another move came first, and left it on host %s", owner->host);
}

int relocation_follow(struct relocation *relocation, struct deadline deadline, struct error *err)
{
    if (!relocation->sandbox.core->is_pool)
        return error_refuse(err, ERROR_PRECONDITION, "sandboxes move only in a pool of hosts, where host.lease is set");
    for (;;) {
        struct deadline next = deadline_earlier(deadline, deadline_in(PAUSE_MS));
        int r = relocation_ask(relocation, (uint32_t)MIN(deadline_left_ms(deadline), WAIT_MS), err);
        if (r != -EINPROGRESS || deadline_passed(deadline))
            return r;
        deadline_sleep(next);
    }
}

static bool host_can_wake(const Bus__Host *host, const struct sandbox_ref *sandbox)
{
    return !host->is_cordoned && !host->is_lost && host->sandboxes_live < host->sandboxes_max &&
           host->memory_free_mib >= sandbox->memory_mib &&
           (host->vcpu_max == 0 || host->vcpu_used + sandbox->vcpu <= host->vcpu_max);
}

static bool is_stuck_asleep(struct sandbox_ref *sandbox, bool is_exact)
{
    struct error ignored = { 0 };
    CLEANUP(message_freep) Bus__Host *host = NULL;
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    if (fleet_find(sandbox->core, sandbox->host, is_exact, &host, &ignored) < 0 || host_can_wake(host, sandbox) ||
        directory_read(sandbox, &record, &ignored) < 0 || strcmp(record->host, host->name) != 0)
        return false;
    return record->state == BUS__SANDBOX__STATE__SUSPENDED ||
           (is_exact && record->state == BUS__SANDBOX__STATE__STOPPED);
}

bool relocation_make_room(struct sandbox_ref *sandbox, bool is_exact, struct deadline deadline)
{
    if (!sandbox->core->is_pool || !is_stuck_asleep(sandbox, is_exact))
        return false;
    struct error err = { 0 };
    struct relocation relocation = { *sandbox, operation_id_new(), .needs_room = true };
    int r = relocation_follow(&relocation, deadline, &err);
    if (r < 0 && r != -EINPROGRESS)
        log_info("%s cannot wake on another host: %s", sandbox->id.text, err.message);
    return r == 0 && directory_read(sandbox, NULL, &err) == 0;
}

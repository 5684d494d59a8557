#include "services/api/core/worker.h"

#include "services/api/core/directory.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

/* A sandbox answers "moved" from its release until another host has fetched it. */
#define MOVE_MS 120000
#define PAUSE_MIN_MS 20
#define PAUSE_MAX_MS 500

Bus__Target sandbox_ref_target(const struct sandbox_ref *sandbox)
{
    Bus__Target target = BUS__TARGET__INIT;
    target.tenant = sandbox->tenant.text;
    target.sandbox_id = sandbox->id.text;
    target.generation = sandbox->generation;
    return target;
}

static void set_target(ProtobufCMessage *request, Bus__Target *target)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(request->descriptor, "target");
    if (!field)
        return;
    assert(field->descriptor == &bus__target__descriptor);
    *(Bus__Target **)((char *)request + field->offset) = target;
}

void worker_tell(const struct sandbox_ref *sandbox, const char *method, ProtobufCMessage *request)
{
    Bus__Target target = sandbox_ref_target(sandbox);
    struct bus_pending *pending = NULL;
    struct error ignored = { 0 };
    set_target(request, &target);
    (void)bus_send(sandbox->core->bus, subject_of_worker(sandbox->host, method).text, request, &pending, &ignored);
    set_target(request, NULL);
    bus_pending_freep(&pending);
}

static int call_once(const struct sandbox_ref *sandbox, const char *method, ProtobufCMessage *request,
                     const ProtobufCMessageDescriptor *reply_type, void *reply, struct deadline deadline,
                     struct error *err)
{
    Bus__Target target = sandbox_ref_target(sandbox);
    if (request)
        set_target(request, &target);
    int r = bus_call(sandbox->core->bus, subject_of_worker(sandbox->host, method).text,
                     request ? request : &target.base, reply_type, reply, deadline, err);
    if (request)
        set_target(request, NULL);
    return r;
}

/* Whether the directory has the sandbox elsewhere, which explains a host that is silent or knows nothing of it. */
static bool is_elsewhere(struct sandbox_ref *sandbox, const struct error *failure)
{
    bool is_in_doubt =
        failure->kind == ERROR_UNAVAILABLE || failure->kind == ERROR_TIMEOUT || failure->kind == ERROR_NOT_FOUND;
    struct sandbox_ref before = *sandbox;
    struct error ignored = { 0 };
    return sandbox->core->is_pool && is_in_doubt && bus_is_connected(sandbox->core->bus) &&
           directory_read(sandbox, NULL, &ignored) == 0 && strcmp(before.host, sandbox->host) != 0;
}

int worker_call(struct sandbox_ref *sandbox, const char *method, ProtobufCMessage *request,
                const ProtobufCMessageDescriptor *reply_type, void *reply, struct deadline deadline, struct error *err)
{
    uint64_t budget_ms = (uint64_t)deadline_left_ms(deadline);
    struct deadline patience = deadline_in(MOVE_MS);
    for (uint64_t pause_ms = PAUSE_MIN_MS;; pause_ms = MIN(2 * pause_ms, PAUSE_MAX_MS)) {
        int r = call_once(sandbox, method, request, reply_type, reply, deadline_in(budget_ms), err);
        if (r == 0 || (err->kind != ERROR_MOVED && !is_elsewhere(sandbox, err)))
            return r;
        if (err->kind != ERROR_MOVED)
            continue;
        if (deadline_passed(patience))
            return error_refuse(err, ERROR_UNAVAILABLE, "the sandbox is moving to another host");
        deadline_sleep(deadline_in(pause_ms));
        r = directory_read(sandbox, NULL, err);
        if (r < 0)
            return r;
    }
}

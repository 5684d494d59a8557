#include "services/api/core/worker.h"

#include "services/api/core/directory.h"

#include <assert.h>

/* The directory may be a moment behind the worker that said "moved". */
#define MOVED_PAUSE_MS 50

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
    assert(field && field->descriptor == &bus__target__descriptor);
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

int worker_call(struct sandbox_ref *sandbox, const char *method, ProtobufCMessage *request,
                const ProtobufCMessageDescriptor *reply_type, void *reply, struct deadline deadline, struct error *err)
{
    for (unsigned moves = 0; moves < BUS_ABSENCE_MS / MOVED_PAUSE_MS; moves++) {
        int r = call_once(sandbox, method, request, reply_type, reply, deadline, err);
        if (r == 0 || err->kind != ERROR_MOVED)
            return r;
        if (moves > 0)
            deadline_sleep(deadline_in(MOVED_PAUSE_MS));
        r = directory_read(sandbox, NULL, err);
        if (r < 0)
            return r;
    }
    return error_refuse(err, ERROR_UNAVAILABLE, "the sandbox is moving to another host");
}

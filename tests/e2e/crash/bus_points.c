/* A point before and after each act of the API or the scheduler that another service can see. */
#include <errno.h>

#include "lib/bucket.h"
#include "lib/bus.h"
#include "tests/e2e/crash/point.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap fixes these names. */
typeof(bus_call) __real_bus_call, __wrap_bus_call;
typeof(bucket_put) __real_bucket_put, __wrap_bucket_put;
typeof(bucket_swap) __real_bucket_swap, __wrap_bucket_swap;

static void reach(const char *place, const char *object)
{
    point_reach("%s %s %s\n", program_invocation_short_name, place, object);
}

int __wrap_bus_call(struct bus *bus, const char *subject, const ProtobufCMessage *request,
                    const ProtobufCMessageDescriptor *reply_type, void *reply, struct deadline deadline,
                    struct error *err)
{
    reach("before-call", subject);
    int r = __real_bus_call(bus, subject, request, reply_type, reply, deadline, err);
    reach("after-call", subject);
    return r;
}

int __wrap_bucket_put(struct bus *bus, enum bucket_name bucket, const char *key, const ProtobufCMessage *value,
                      struct error *err)
{
    reach("before-put", value->descriptor->short_name);
    int r = __real_bucket_put(bus, bucket, key, value, err);
    reach("after-put", value->descriptor->short_name);
    return r;
}

int __wrap_bucket_swap(struct bus *bus, enum bucket_name bucket, const char *key, const ProtobufCMessage *value,
                       uint64_t revision, struct error *err)
{
    reach("before-swap", value->descriptor->short_name);
    int r = __real_bucket_swap(bus, bucket, key, value, revision, err);
    reach("after-swap", value->descriptor->short_name);
    return r;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

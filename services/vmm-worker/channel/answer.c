#include "services/vmm-worker/channel/answer.h"

#include "lib/bus.h"
#include "lib/cleanup.h"
#include "proto/worker.pb-c.h"

void answer_bus_caller(void *context, struct span message, struct span data, const struct error *failure)
{
    CLEANUP(freep) struct bus_caller *caller = context;
    if (failure) {
        bus_reply_error(caller, failure);
        return;
    }
    Bus__GuestReply reply = BUS__GUEST_REPLY__INIT;
    reply.message = (ProtobufCBinaryData){ message.size, (uint8_t *)message.data };
    reply.data = (ProtobufCBinaryData){ data.size, (uint8_t *)data.data };
    bus_reply(caller, &reply.base);
}

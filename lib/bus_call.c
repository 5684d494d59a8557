/* The caller's side of a request. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/random.h"
#include "lib/text.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#define SILENCE_FIRST_MS 3000
/* A host's lease is renewed through the registry. */
#define REGISTRY_SILENCE_FIRST_MS 500
/* A header costs a copy of the request, which a piece of a stream is spared. */
#define TRACED_MAX_BYTES 16384

struct bus_pending {
    LIST_ENTRY(bus_pending) link; /* In the bus's table while the outcome is -EINPROGRESS. */
    struct bus *bus;
    uint64_t number;
    int event_fd;
    int outcome;
    natsMsg *reply;
    char subject[BUS_SUBJECT_SIZE];
};

/* The bus's lock is held. */
static void pending_end(struct bus_pending *pending, int outcome)
{
    if (pending->outcome != -EINPROGRESS)
        return;
    LIST_REMOVE(pending, link);
    pending->outcome = outcome;
    eventfd_write(pending->event_fd, 1);
}

void bus_on_reply(natsConnection *connection, natsSubscription *subscription, natsMsg *message, void *closure)
{
    (void)connection, (void)subscription;
    struct bus *bus = closure;
    CLEANUP(nats_message_freep) natsMsg *reply = message;
    uint64_t number;
    if (text_to_u64(text_after(natsMsg_GetSubject(reply), bus->inbox), UINT64_MAX, &number) < 0)
        return;

    LOCK_SCOPE(&bus->lock);
    struct bus_pending *pending;
    LIST_FOREACH (pending, &bus->pending[number % BUS_PENDING_CHAINS], link) {
        if (pending->number == number) {
            pending->reply = TAKE(reply);
            pending_end(pending, natsMsg_IsNoResponders(pending->reply) ? -ENOTCONN : 0);
            return;
        }
    }
}

void bus_interrupt(struct bus *bus, const char *subject_prefix)
{
    LOCK_SCOPE(&bus->lock);
    for (size_t i = 0; i < BUS_PENDING_CHAINS; i++) {
        for (struct bus_pending *pending = LIST_FIRST(&bus->pending[i]), *next; pending; pending = next) {
            next = LIST_NEXT(pending, link);
            if (text_after(pending->subject, subject_prefix))
                pending_end(pending, -EAGAIN);
        }
    }
}

void bus_on_hello(natsConnection *connection, natsSubscription *subscription, natsMsg *message, void *closure)
{
    (void)connection, (void)subscription;
    char prefix[BUS_SUBJECT_SIZE];
    text_format(prefix, sizeof(prefix), "%s.", text_after(natsMsg_GetSubject(message), BUS_HELLO_PREFIX));
    natsMsg_Destroy(message);
    bus_interrupt(closure, prefix);
}

static int pending_new(struct bus *bus, const char *subject, struct bus_pending **out, struct error *err)
{
    CLEANUP(closep) int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event_fd < 0)
        return error_errno(err, -errno, "cannot call %s", subject);
    struct bus_pending *pending = malloc(sizeof(*pending));
    if (!pending)
        return error_no_memory(err);
    *pending = (struct bus_pending){ .bus = bus, .event_fd = take_fd(&event_fd), .outcome = -EINPROGRESS };
    const char *method = bus->host ? text_after(subject, SUBJECT_BROKER ".") : NULL;
    text_copy(pending->subject, sizeof(pending->subject),
              method ? subject_from_host(SUBJECT_BROKER, bus->host, method).text : subject);
    /* Whoever gets one request must not be able to answer another. */
    pending->number = random_u64();

    LOCK_SCOPE(&bus->lock);
    LIST_INSERT_HEAD(&bus->pending[pending->number % BUS_PENDING_CHAINS], pending, link);
    *out = pending;
    return 0;
}

static natsStatus request_publish(natsConnection *connection, const char *subject, const char *reply_to,
                                  ProtobufCBinaryData body)
{
    if (!*log_get_request() || body.len > TRACED_MAX_BYTES)
        return natsConnection_PublishRequest(connection, subject, reply_to, body.data, (int)body.len);
    CLEANUP(nats_message_freep) natsMsg *message = NULL;
    natsStatus status = natsMsg_Create(&message, subject, reply_to, (const char *)body.data, (int)body.len);
    if (status == NATS_OK)
        status = natsMsgHeader_Set(message, BUS_REQUEST_HEADER, log_get_request());
    return status != NATS_OK ? status : natsConnection_PublishMsg(connection, message);
}

static int pending_publish(struct bus_pending *pending, const ProtobufCMessage *request, struct error *err)
{
    struct bus *bus = pending->bus;
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (request && message_pack(request, &packed) < 0)
        return error_no_memory(err);

    char reply_to[BUS_SUBJECT_SIZE];
    text_format(reply_to, sizeof(reply_to), "%s%" PRIu64, bus->inbox, pending->number);
    /* cnats would keep the request while the bus is down, and deliver it long after its caller has given up. */
    natsStatus status = NATS_CONNECTION_DISCONNECTED;
    if (bus_is_connected(bus))
        status = request_publish(bus->connection, pending->subject, reply_to, packed);
    if (status == NATS_MAX_PAYLOAD)
        return error_refuse(err, ERROR_TOO_LARGE, "a request of %zu bytes is more than the bus carries", packed.len);
    if (status != NATS_OK) {
        LOCK_SCOPE(&bus->lock);
        pending_end(pending, -ENOTCONN);
    }
    return 0;
}

int bus_send(struct bus *bus, const char *subject, const ProtobufCMessage *request, struct bus_pending **out,
             struct error *err)
{
    CLEANUP(bus_pending_freep) struct bus_pending *pending = NULL;
    int r = pending_new(bus, subject, &pending, err);
    if (r == 0)
        r = pending_publish(pending, request, err);
    if (r == 0)
        *out = TAKE(pending);
    return r;
}

int bus_pending_fd(const struct bus_pending *pending)
{
    return pending->event_fd;
}

static int pending_outcome(struct bus_pending *pending)
{
    LOCK_SCOPE(&pending->bus->lock);
    return pending->outcome;
}

int bus_pending_take(struct bus_pending *pending, const ProtobufCMessageDescriptor *reply_type, void *reply,
                     struct error *err)
{
    int outcome = pending_outcome(pending);
    if (outcome == -EINPROGRESS)
        return outcome;
    if (outcome < 0) {
        if (bus_is_connected(pending->bus))
            error_format(err, ERROR_UNAVAILABLE, 0, "no service answers to %s", pending->subject);
        else
            error_format(err, ERROR_UNAVAILABLE, 0, "the bus is down");
        return outcome;
    }

    CLEANUP(message_freep) Bus__Envelope *envelope = nats_message_unpack(pending->reply, &bus__envelope__descriptor);
    if (envelope && envelope->failure)
        return failure_to_error(envelope->failure, err);
    if (envelope && !reply)
        return 0;
    void *body = envelope ? protobuf_c_message_unpack(reply_type, NULL, envelope->body.len, envelope->body.data) : NULL;
    if (!body)
        return error_set(err, -EBADMSG, "the reply to %s is malformed", pending->subject);
    *(void **)reply = body;
    return 0;
}

void bus_pending_freep(struct bus_pending **pointer)
{
    struct bus_pending *pending = TAKE(*pointer);
    if (!pending)
        return;
    {
        LOCK_SCOPE(&pending->bus->lock);
        pending_end(pending, -EAGAIN);
    }
    closep(&pending->event_fd);
    natsMsg_Destroy(pending->reply);
    free(pending);
}

static bool has_several_instances(const struct bus_pending *pending)
{
    const char *subject = pending->subject;
    return pending->bus->is_cluster &&
           (text_after(subject, SUBJECT_SCHEDULER ".") || text_after(subject, SUBJECT_BROKER ".") ||
            text_after(subject, SUBJECT_REGISTRY "."));
}

/* A repeat has the same address for its reply, so whichever instance answers first is heard. */
static int pending_await(struct bus_pending *pending, const ProtobufCMessage *request, struct deadline deadline,
                         struct error *err)
{
    bool is_urgent = text_after(pending->subject, SUBJECT_REGISTRY ".");
    for (uint64_t silence_ms = is_urgent ? REGISTRY_SILENCE_FIRST_MS : SILENCE_FIRST_MS;; silence_ms *= 2) {
        struct deadline until =
            has_several_instances(pending) ? deadline_earlier(deadline, deadline_in(silence_ms)) : deadline;
        if (deadline_poll(until, pending->event_fd, POLLIN) >= 0)
            return 0;
        if (until.at_ms == deadline.at_ms)
            return error_refuse(err, ERROR_TIMEOUT, "%s did not answer in time", pending->subject);
        int r = pending_publish(pending, request, err);
        if (r < 0)
            return r;
    }
}

int bus_call(struct bus *bus, const char *subject, const ProtobufCMessage *request,
             const ProtobufCMessageDescriptor *reply_type, void *reply, struct deadline deadline, struct error *err)
{
    struct absence absence = { 0 };
    for (;;) {
        CLEANUP(bus_pending_freep) struct bus_pending *pending = NULL;
        int r = bus_send(bus, subject, request, &pending, err);
        if (r == 0)
            r = pending_await(pending, request, deadline, err);
        if (r < 0)
            return r;

        r = bus_pending_take(pending, reply_type, reply, err);
        if (r == -EAGAIN)
            absence = (struct absence){ 0 };
        else if (r != -ENOTCONN || !absence_outwait(&absence))
            return r;
        if (deadline_passed(deadline))
            return r;
    }
}

int bus_ask_server(struct bus *bus, const char *subject, const char *request, char **reply, struct deadline deadline,
                   struct error *err)
{
    CLEANUP(nats_message_freep) natsMsg *answer = NULL;
    natsStatus status =
        natsConnection_RequestString(&answer, bus->connection, subject, request, deadline_left_ms(deadline));
    if (status != NATS_OK)
        return error_refuse(err, ERROR_UNAVAILABLE, "the bus did not answer %s: %s", subject,
                            natsStatus_GetText(status));
    *reply = strndup(natsMsg_GetData(answer), (size_t)natsMsg_GetDataLength(answer));
    return *reply ? 0 : error_no_memory(err);
}

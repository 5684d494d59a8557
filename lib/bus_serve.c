/* The service's side of a request. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/workqueue.h"

#include <string.h>

#define QUEUED_MAX 1024
#define QUEUE_GROUP "berth"
#define FLUSH_MS 5000

/* It serves until the process ends. */
struct server {
    struct bus *bus;
    char prefix[BUS_SUBJECT_SIZE];
    const struct bus_method *methods;
    size_t method_count;
    void *context;
    struct workqueue *pool;
    natsSubscription *subscription;
};

struct job {
    const struct server *server;
    const struct bus_method *method;
    natsMsg *message;
};

static natsStatus envelope_send(const struct bus_caller *caller, const Bus__Envelope *envelope)
{
    if (!*caller->subject || !bus_is_connected(caller->bus))
        return NATS_OK;
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (message_pack(&envelope->base, &packed) < 0)
        return NATS_NO_MEMORY;
    return natsConnection_Publish(caller->bus->connection, caller->subject, packed.data, (int)packed.len);
}

void bus_reply(const struct bus_caller *caller, const ProtobufCMessage *message)
{
    CLEANUP(packed_clear) ProtobufCBinaryData body = { 0 };
    natsStatus status = NATS_NO_MEMORY;
    if (!message || message_pack(message, &body) == 0) {
        Bus__Envelope envelope = BUS__ENVELOPE__INIT;
        envelope.body = body;
        status = envelope_send(caller, &envelope);
    }
    if (status == NATS_NO_MEMORY || status == NATS_MAX_PAYLOAD) {
        struct error err = { 0 };
        error_format(&err, ERROR_INTERNAL, 0, "cannot send the reply: %s", natsStatus_GetText(status));
        bus_reply_error(caller, &err);
    }
}

void bus_reply_error(const struct bus_caller *caller, const struct error *err)
{
    struct failure_view view;
    Bus__Envelope envelope = BUS__ENVELOPE__INIT;
    envelope.failure = failure_view_init(&view, err);
    envelope_send(caller, &envelope);
}

static struct bus_caller caller_of(const struct server *server, natsMsg *message)
{
    struct bus_caller caller = { .bus = server->bus };
    const char *reply_to = natsMsg_GetReply(message);
    if (reply_to && text_copy(caller.subject, sizeof(caller.subject), reply_to) < 0)
        caller.subject[0] = '\0';
    return caller;
}

static void request_handle(const struct server *server, const struct bus_method *method, natsMsg *message)
{
    struct bus_caller caller = caller_of(server, message);
    struct error err = { 0 };
    CLEANUP(message_freep) void *request = nats_message_unpack(message, method->request_type);
    int r = request ? method->handle(server->context, &caller, request, &err)
                    : error_refuse(&err, ERROR_INVALID, "the request is not a valid %s", method->request_type->name);
    if (r >= 0)
        return;
    if (err.kind == ERROR_INTERNAL)
        log_error("%s: %s", method->name, err.message);
    bus_reply_error(&caller, &err);
}

static void job_run(void *argument)
{
    CLEANUP(freep) struct job *job = argument;
    request_handle(job->server, job->method, job->message);
    natsMsg_Destroy(job->message);
}

/* Takes the message on success. */
static int job_submit(const struct server *server, const struct bus_method *method, natsMsg **message)
{
    struct job *job = malloc(sizeof(*job));
    if (!job)
        return -ENOMEM;
    *job = (struct job){ server, method, *message };
    int r = workqueue_submit(server->pool, job_run, job);
    if (r < 0)
        free(job);
    else
        *message = NULL;
    return r;
}

static int handle_ping(void *context, const struct bus_caller *caller, const void *request, struct error *err)
{
    (void)context, (void)request, (void)err;
    bus_reply(caller, NULL);
    return 0;
}

static const struct bus_method *method_find(const struct server *server, const char *name)
{
    static const struct bus_method ping = { "ping", &bus__empty__descriptor, handle_ping, .is_inline = true };
    for (size_t i = 0; i < server->method_count; i++)
        if (strcmp(server->methods[i].name, name) == 0)
            return &server->methods[i];
    return strcmp(name, ping.name) == 0 ? &ping : NULL;
}

static void on_request(natsConnection *connection, natsSubscription *subscription, natsMsg *received, void *closure)
{
    (void)connection, (void)subscription;
    const struct server *server = closure;
    CLEANUP(nats_message_freep) natsMsg *message = received;
    const char *subject = natsMsg_GetSubject(message);
    const struct bus_method *method = method_find(server, subject + strlen(server->prefix) + 1);
    if (method && method->is_inline) {
        request_handle(server, method, message);
        return;
    }
    if (method && job_submit(server, method, &message) == 0)
        return;

    struct error err = { 0 };
    if (method)
        error_format(&err, ERROR_UNAVAILABLE, 0, "%s has %d requests waiting already", server->prefix, QUEUED_MAX);
    else
        error_format(&err, ERROR_UNAVAILABLE, 0, "this release does not serve %s", subject);
    struct bus_caller caller = caller_of(server, message);
    bus_reply_error(&caller, &err);
}

/* Requests sent while we were away are lost, and this makes their callers send them again. */
static void announce(void *context)
{
    const struct server *server = context;
    char subject[2 * BUS_SUBJECT_SIZE];
    text_format(subject, sizeof(subject), BUS_HELLO_PREFIX "%s", server->prefix);
    natsConnection_Publish(server->bus->connection, subject, NULL, 0);
}

int bus_serve(struct bus *bus, const char *prefix, const struct bus_method *methods, size_t method_count,
              size_t threads_max, void *context, struct error *err)
{
    CLEANUP(freep) struct server *server = malloc(sizeof(*server));
    if (!server)
        return error_no_memory(err);
    *server = (struct server){ .bus = bus, .methods = methods, .method_count = method_count, .context = context };
    text_copy(server->prefix, sizeof(server->prefix), prefix);
    server->pool = workqueue_new(threads_max, QUEUED_MAX);
    if (!server->pool)
        return error_no_memory(err);

    char subject[2 * BUS_SUBJECT_SIZE];
    text_format(subject, sizeof(subject), "%s.>", prefix);
    /* A cluster keeps the subscriptions of a node that has gone silent for a while. A group would share requests with
     * those, so a host's service, which has one instance, joins none. */
    natsSubscription **out = &server->subscription;
    natsStatus status =
        bus->is_cluster && strchr(prefix, '.')
            ? natsConnection_Subscribe(out, bus->connection, subject, on_request, server)
            : natsConnection_QueueSubscribe(out, bus->connection, subject, QUEUE_GROUP, on_request, server);
    if (status != NATS_OK) {
        workqueue_free(server->pool);
        return error_set(err, -EIO, "cannot subscribe to %s: %s", subject, natsStatus_GetText(status));
    }
    announce(server);
    bus_on_reconnect(bus, announce, TAKE(server));
    /* So that "ready" means subscribed. If the bus is away just now, the reconnection subscribes. */
    natsConnection_FlushTimeout(bus->connection, FLUSH_MS);
    return 0;
}

/* The service's side of a request. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/text.h"
#include "lib/workqueue.h"

#include <stdatomic.h>
#include <string.h>

#define QUEUED_MAX 1024
#define QUEUE_GROUP "berth"
#define FLUSH_MS 5000
#define STOP_POLL_MS 5

static struct metric served = { "berth_bus_requests_total",
                                METRIC_COUNTER,
                                "Requests from other services. Some that are taken fail later.",
                                { "method", "outcome" } };

/* It serves until the process ends. */
struct server {
    SLIST_ENTRY(server) link;
    struct bus *bus;
    char prefix[BUS_SUBJECT_SIZE];
    const struct bus_method *methods;
    size_t method_count;
    void *context;
    struct workqueue *pool;
    natsSubscription *subscription;
    atomic_size_t job_count;
};

struct job {
    struct server *server;
    const struct bus_method *method;
    struct bus_caller caller;
    natsMsg *message;
    ProtobufCMessage *request; /* NULL if the message is not one. */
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

/* Returns the method's name. NATS checks where a host publishes but not where it asks to be answered, so a host that
 * names anything but an inbox gets no answer: it could have us command another host. */
static const char *caller_read(const struct server *server, natsMsg *message, struct bus_caller *out)
{
    *out = (struct bus_caller){ .bus = server->bus };
    const char *reply_to = natsMsg_GetReply(message);
    if (reply_to && text_copy(out->subject, sizeof(out->subject), reply_to) < 0)
        out->subject[0] = '\0';

    const char *name = natsMsg_GetSubject(message) + strlen(server->prefix) + 1;
    const char *host = text_after(name, BUS_FROM);
    const char *dot = host ? strchr(host, '.') : NULL;
    if (!dot || text_format(out->host, sizeof(out->host), "%.*s", (int)(dot - host), host) < 0)
        return name;
    if (!text_after(out->subject, "_INBOX."))
        out->subject[0] = '\0';
    return dot + 1;
}

static void request_handle(const struct job *job)
{
    const struct bus_method *method = job->method;
    const char *request_id = NULL;
    natsMsgHeader_Get(job->message, BUS_REQUEST_HEADER, &request_id);
    log_set_request(request_id);

    struct error err = { 0 };
    CLEANUP(message_freep) ProtobufCMessage *request = job->request;
    int r = request ? method->handle(job->server->context, &job->caller, request, &err)
                    : error_refuse(&err, ERROR_INVALID, "the request is not a valid %s", method->request_type->name);
    metric_add(&served, method->name, r >= 0 ? "taken" : err.kind == ERROR_INTERNAL ? "failed" : "refused", 1);
    if (r < 0 && err.kind == ERROR_INTERNAL)
        log_error("%s: %s", method->name, err.message);
    if (r < 0)
        bus_reply_error(&job->caller, &err);
    log_set_request(NULL);
}

static void job_run(void *argument)
{
    CLEANUP(freep) struct job *job = argument;
    request_handle(job);
    natsMsg_Destroy(job->message);
    job->server->job_count--;
}

/* NULL unless the message has such a field. */
static const void *field_find(const ProtobufCMessage *message, const char *name, ProtobufCType type)
{
    const ProtobufCFieldDescriptor *field =
        message ? protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name) : NULL;
    if (!field || field->type != type || field->label != PROTOBUF_C_LABEL_NONE ||
        field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return NULL;
    return *(const void *const *)((const char *)message + field->offset);
}

/* "" for a request that is no tenant's. */
static const char *tenant_of(const ProtobufCMessage *request)
{
    const ProtobufCMessage *target = field_find(request, "target", PROTOBUF_C_TYPE_MESSAGE);
    const char *tenant = field_find(target ? target : request, "tenant", PROTOBUF_C_TYPE_STRING);
    return tenant ? tenant : "";
}

/* Takes the message and the request on success. */
static int job_submit(const struct job *draft)
{
    struct job *job = malloc(sizeof(*job));
    if (!job)
        return -ENOMEM;
    *job = *draft;
    draft->server->job_count++;
    int r = workqueue_submit_for(draft->server->pool, tenant_of(job->request), job_run, job);
    if (r < 0) {
        draft->server->job_count--;
        free(job);
    }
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
    struct server *server = closure;
    CLEANUP(nats_message_freep) natsMsg *message = received;
    struct job job = { server, .message = message };
    job.method = method_find(server, caller_read(server, message, &job.caller));

    struct error err = { 0 };
    if (!job.method) {
        error_format(&err, ERROR_UNAVAILABLE, 0, "this release does not serve %s", natsMsg_GetSubject(message));
    } else if (*job.caller.host && !job.method->is_for_hosts) {
        error_format(&err, ERROR_FORBIDDEN, 0, "a host may not ask for %s", job.method->name);
    } else {
        job.request = nats_message_unpack(message, job.method->request_type);
        if (job.method->is_inline) {
            request_handle(&job);
            return;
        }
        int r = job_submit(&job);
        if (r == 0) {
            message = NULL;
            return;
        }
        message_free(job.request);
        if (r == -EBUSY)
            error_format(&err, ERROR_RATE, 0, "the tenant has its share of the %d requests that may wait for %s",
                         QUEUED_MAX, server->prefix);
        else
            error_format(&err, ERROR_UNAVAILABLE, 0, "%s has %d requests waiting already", server->prefix, QUEUED_MAX);
    }
    bus_reply_error(&job.caller, &err);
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
    SLIST_INSERT_HEAD(&bus->servers, server, link);
    announce(server);
    bus_on_reconnect(bus, announce, TAKE(server));
    /* So that "ready" means subscribed. If the bus is away just now, the reconnection subscribes. */
    natsConnection_FlushTimeout(bus->connection, FLUSH_MS);
    return 0;
}

void bus_stop_serving(struct bus *bus, struct deadline deadline)
{
    struct server *server;
    SLIST_FOREACH(server, &bus->servers, link)
    {
        if (strchr(server->prefix, '.') || !bus_is_connected(bus) || deadline_passed(deadline))
            continue;
        if (natsSubscription_DrainTimeout(server->subscription, deadline_left_ms(deadline) + 1) == NATS_OK)
            natsSubscription_WaitForDrainCompletion(server->subscription, deadline_left_ms(deadline) + 1);
        while (server->job_count > 0 && !deadline_passed(deadline))
            deadline_sleep(deadline_in(STOP_POLL_MS));
    }
}

/* Protobuf calls over NATS. Every request is safe to repeat, so a call that may have been lost is simply made again.
 * A call is interrupted when either end has lost the server, or when the service that it went to has started again.
 * All functions may be used from any thread. */
#pragma once

#include "lib/bus_access.h"
#include "lib/deadline.h"
#include "lib/id.h"
#include "lib/message.h"

#define BUS_SUBJECT_SIZE 128

struct bus;

/* Waits for any of the servers until the deadline. Once connected, it reconnects for ever. */
int bus_connect(const struct bus_access *access, struct deadline deadline, struct bus **out, struct error *err);

/* Whether this is a host of a locked pool, which may ask only its own services, brokers and the registry. */
bool bus_is_confined(const struct bus *bus);

/* Runs the function if the servers come to refuse the credentials, after which there is no reconnecting. */
void bus_on_expulsion(struct bus *bus, void (*notify)(void));

/* Whether it was given several servers. */
bool bus_is_cluster(const struct bus *bus);

/* No call may be under way. */
void bus_freep(struct bus **bus);
bool bus_is_connected(struct bus *bus);

/* Runs the function after each reconnection, on the bus's own thread. It must not block. */
void bus_on_reconnect(struct bus *bus, void (*notify)(void *context), void *context);

/* Sends the request and waits. `reply` points to a pointer to the reply type, for message_free(), or is NULL.
 * It asks again when interrupted, and while nobody answers to the subject for up to BUS_ABSENCE_MS, which covers
 * the restart of a service; then it fails with ERROR_UNAVAILABLE. The peer's own error comes back as it was set.
 * On a cluster it also asks again, at growing intervals, while a service with several instances is silent: the one
 * that took the request may have died, and the others have no cause to say so. */
#define BUS_ABSENCE_MS 4000
int bus_call(struct bus *bus, const char *subject, const ProtobufCMessage *request,
             const ProtobufCMessageDescriptor *reply_type, void *reply, struct deadline deadline, struct error *err);

/* A request in text to nats-server itself. `reply` is from malloc. */
int bus_ask_server(struct bus *bus, const char *subject, const char *request, char **reply, struct deadline deadline,
                   struct error *err);

/* One attempt at a call, for those who wait on several things or keep several calls in flight. */
struct bus_pending;

int bus_send(struct bus *bus, const char *subject, const ProtobufCMessage *request, struct bus_pending **out,
             struct error *err);

/* Readable once the attempt has ended. */
int bus_pending_fd(const struct bus_pending *pending);

/* -EINPROGRESS: it has not ended. -EAGAIN: it was interrupted. -ENOTCONN: the bus or the service is down.
 * The last two are ERROR_UNAVAILABLE, and no peer's error has their codes. */
int bus_pending_take(struct bus_pending *pending, const ProtobufCMessageDescriptor *reply_type, void *reply,
                     struct error *err);
void bus_pending_freep(struct bus_pending **pending);

/* Ends the attempts whose subject starts with the prefix. */
void bus_interrupt(struct bus *bus, const char *subject_prefix);

/* Whom to answer. Copy it to answer later. */
struct bus_caller {
    struct bus *bus;
    char subject[BUS_SUBJECT_SIZE];
    char host[NAME_SIZE]; /* That the request came from, if its subject named one. */
};

/* A reply that cannot be sent is dropped: the caller asks again. A NULL message is the empty reply. */
void bus_reply(const struct bus_caller *caller, const ProtobufCMessage *message);
void bus_reply_error(const struct bus_caller *caller, const struct error *err);

struct bus_method {
    const char *name;
    const ProtobufCMessageDescriptor *request_type;
    /* Returns 0 if it has answered or will; otherwise the error is the answer. The request lasts for the call. */
    int (*handle)(void *context, const struct bus_caller *caller, const void *request, struct error *err);
    /* Runs on the subscription's thread, in the order of arrival, and so must not block. Others run in a pool. */
    bool is_inline;
    /* It is also served on subject_from_host(), and checks that the caller's host may ask for that. */
    bool is_for_hosts;
};

/* Serves `PREFIX.NAME` for each method, and `PREFIX.ping`, which takes and gives Empty. Instances that serve one
 * prefix share its requests. The table and the context outlive the bus. */
int bus_serve(struct bus *bus, const char *prefix, const struct bus_method *methods, size_t method_count,
              size_t threads_max, void *context, struct error *err);

/* Leaves new requests to the other instances, and waits for those that it has taken. The last prefix to be served
 * ends first. A host's service has no other instance, and goes on serving. */
void bus_stop_serving(struct bus *bus, struct deadline deadline);

/* Subjects are SERVICE.HOST.METHOD for the services of one host, and SERVICE.METHOD for the others. */
struct subject {
    char text[BUS_SUBJECT_SIZE];
};

/* `host` has passed name_is_valid(). A NULL method gives the prefix for bus_serve(). */
struct subject subject_of_worker(const char *host, const char *method);
struct subject subject_of_gateway(const char *host, const char *method);

/* SERVICE.from.HOST.METHOD. A confined bus sends a broker's requests this way by itself. */
struct subject subject_from_host(const char *service, const char *host, const char *method);

#define SUBJECT_REGISTRY "registry"
#define SUBJECT_SCHEDULER "scheduler"
#define SUBJECT_BROKER "broker"

/* Protobuf calls over NATS. Every request is safe to repeat, so a call that may have been lost is simply made again.
 * A call is interrupted when either end has lost the server, or when the service that it went to has started again.
 * All functions may be used from any thread. */
#pragma once

#include "lib/deadline.h"
#include "lib/error.h"
#include "lib/message.h"

#define BUS_SUBJECT_SIZE 128

struct bus;

#define BUS_SERVERS_MAX 16

/* `urls` names one server, or those of a cluster, by commas. Waits for any of them until the deadline. Once connected,
 * it reconnects for ever. */
int bus_connect(const char *urls, const char *password, struct deadline deadline, struct bus **out, struct error *err);

/* For a key of the configuration. */
int bus_check_urls(const char *urls, struct error *err);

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
};

/* Serves `PREFIX.NAME` for each method, and `PREFIX.ping`, which takes and gives Empty. Instances that serve one
 * prefix share its requests. The table and the context outlive the bus. */
int bus_serve(struct bus *bus, const char *prefix, const struct bus_method *methods, size_t method_count,
              size_t threads_max, void *context, struct error *err);

/* Subjects are SERVICE.HOST.METHOD for the services of one host, and SERVICE.METHOD for the others. */
struct subject {
    char text[BUS_SUBJECT_SIZE];
};

/* `host` has passed name_is_valid(). A NULL method gives the prefix for bus_serve(). */
struct subject subject_of_worker(const char *host, const char *method);
struct subject subject_of_gateway(const char *host, const char *method);

#define SUBJECT_SCHEDULER "scheduler"
#define SUBJECT_BROKER "broker"

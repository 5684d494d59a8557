/* The connection. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/random.h"
#include "lib/text.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#define BUS_USER "berth"
#define RECONNECT_MS 100
#define CLOSE_MS 2000
#define PAUSE_FIRST_MS 5
#define PAUSE_MAX_MS 100

/* A server of a cluster that has gone silent is left for another after these. A lone one has no other. */
#define PING_MS 2000
#define PINGS_UNANSWERED_MAX 3

struct servers {
    char text[2048];
    const char *urls[BUS_SERVERS_MAX];
    int count;
};

static int servers_parse(const char *urls, struct servers *servers, struct error *err)
{
    if (text_copy(servers->text, sizeof(servers->text), urls) < 0)
        return error_refuse(err, ERROR_INVALID, "the bus's URLs take more than %zu bytes", sizeof(servers->text) - 1);
    servers->count = 0;
    char *rest = NULL;
    for (char *url = strtok_r(servers->text, ", \t", &rest); url; url = strtok_r(NULL, ", \t", &rest)) {
        if (servers->count == BUS_SERVERS_MAX)
            return error_refuse(err, ERROR_INVALID, "the bus can have at most %d URLs", BUS_SERVERS_MAX);
        servers->urls[servers->count++] = url;
    }
    return servers->count > 0 ? 0 : error_refuse(err, ERROR_INVALID, "the bus needs a URL, such as nats://HOST:4222");
}

int bus_check_urls(const char *urls, struct error *err)
{
    return servers_parse(urls, &(struct servers){ 0 }, err);
}

static void on_disconnected(natsConnection *connection, void *bus)
{
    if (!natsConnection_IsClosed(connection))
        log_warn("lost the bus; reconnecting");
    bus_interrupt(bus, "");
}

static size_t listeners_count(struct bus *bus)
{
    LOCK_SCOPE(&bus->lock);
    return bus->listener_count;
}

static void on_reconnected(natsConnection *connection, void *closure)
{
    (void)connection;
    struct bus *bus = closure;
    log_info("reconnected to the bus");
    bus_interrupt(bus, "");
    for (size_t i = 0; i < listeners_count(bus); i++)
        bus->listeners[i].notify(bus->listeners[i].context);
}

static void on_caller_done(void *closure)
{
    struct bus *bus = closure;
    LOCK_SCOPE(&bus->lock);
    bus->callers--;
    pthread_cond_broadcast(&bus->caller_left);
}

static void on_closed(natsConnection *connection, void *bus)
{
    (void)connection;
    on_caller_done(bus);
}

static natsStatus subscribe(struct bus *bus, const char *prefix, natsMsgHandler handler, natsSubscription **out)
{
    char subject[BUS_SUBJECT_SIZE];
    text_format(subject, sizeof(subject), "%s>", prefix);
    natsStatus status = natsConnection_Subscribe(out, bus->connection, subject, handler, bus);
    if (status == NATS_OK)
        status = natsSubscription_SetOnCompleteCB(*out, on_caller_done, bus);
    LOCK_SCOPE(&bus->lock);
    bus->callers += status == NATS_OK;
    return status;
}

static void on_error(natsConnection *connection, natsSubscription *subscription, natsStatus status, void *closure)
{
    (void)connection, (void)subscription, (void)closure;
    log_warn("bus: %s", natsStatus_GetText(status));
}

static natsStatus connect_once(struct bus *bus, struct servers *servers, const char *password)
{
    natsOptions *options = NULL;
    natsStatus status = natsOptions_Create(&options);
    if (status != NATS_OK)
        return status;

    /* These only store a value. Without SendAsap each message waits a millisecond for company. */
    natsOptions_SetSendAsap(options, true);
    natsOptions_SetMaxReconnect(options, -1);
    natsOptions_SetReconnectWait(options, RECONNECT_MS);
    natsOptions_SetDisconnectedCB(options, on_disconnected, bus);
    natsOptions_SetReconnectedCB(options, on_reconnected, bus);
    natsOptions_SetClosedCB(options, on_closed, bus);
    natsOptions_SetErrorHandler(options, on_error, NULL);
    if (bus->is_cluster) {
        natsOptions_SetPingInterval(options, PING_MS);
        natsOptions_SetMaxPingsOut(options, PINGS_UNANSWERED_MAX);
    }

    status = natsOptions_SetServers(options, servers->urls, servers->count);
    if (status == NATS_OK && *password)
        status = natsOptions_SetUserInfo(options, BUS_USER, password);
    if (status == NATS_OK)
        status = natsConnection_Connect(&bus->connection, options);
    natsOptions_Destroy(options);
    return status;
}

int bus_connect(const char *urls, const char *password, struct deadline deadline, struct bus **out, struct error *err)
{
    struct servers servers;
    int r = servers_parse(urls, &servers, err);
    if (r < 0)
        return r;
    CLEANUP(bus_freep) struct bus *bus = calloc(1, sizeof(*bus));
    if (!bus)
        return error_no_memory(err);
    pthread_mutex_init(&bus->lock, NULL);
    pthread_cond_init(&bus->caller_left, NULL);
    bus->is_cluster = servers.count > 1;
    bus->callers = 1; /* The connection. */
    text_format(bus->inbox, sizeof(bus->inbox), "_INBOX.%016" PRIx64 "%016" PRIx64 ".", random_u64(), random_u64());

    natsStatus status;
    while ((status = connect_once(bus, &servers, password)) != NATS_OK) {
        if (status == NATS_CONNECTION_AUTH_FAILED)
            return error_refuse(err, ERROR_UNAUTHORIZED, "the bus at %s refused the password in bus.password", urls);
        if (status == NATS_INVALID_ARG || deadline_passed(deadline))
            break;
        deadline_sleep(deadline_in(RECONNECT_MS / 4));
    }
    if (status == NATS_OK)
        status = subscribe(bus, bus->inbox, bus_on_reply, &bus->replies);
    if (status == NATS_OK)
        status = subscribe(bus, BUS_HELLO_PREFIX, bus_on_hello, &bus->hellos);
    if (status != NATS_OK)
        return error_refuse(err, ERROR_UNAVAILABLE, "cannot reach the bus at %s: %s", urls, natsStatus_GetText(status));
    *out = TAKE(bus);
    return 0;
}

/* cnats runs our callbacks on threads of its own, and they must all have returned before the bus is freed. */
static bool close_and_wait(struct bus *bus)
{
    struct deadline deadline = deadline_in(CLOSE_MS);
    natsConnection_Close(bus->connection);
    LOCK_SCOPE(&bus->lock);
    while (bus->callers > 0)
        if (deadline_cond_wait(deadline, &bus->caller_left, &bus->lock) < 0)
            return false;
    return true;
}

void bus_freep(struct bus **pointer)
{
    struct bus *bus = TAKE(*pointer);
    if (!bus || (bus->connection && !close_and_wait(bus)))
        return;
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        kvStore_Destroy(bus->buckets[i]);
    jsCtx_Destroy(bus->jetstream);
    natsSubscription_Destroy(bus->replies);
    natsSubscription_Destroy(bus->hellos);
    natsConnection_Destroy(bus->connection);
    free(bus);
}

bool bus_is_connected(struct bus *bus)
{
    return natsConnection_Status(bus->connection) == NATS_CONN_STATUS_CONNECTED;
}

bool bus_is_cluster(const struct bus *bus)
{
    return bus->is_cluster;
}

void bus_on_reconnect(struct bus *bus, void (*notify)(void *context), void *context)
{
    LOCK_SCOPE(&bus->lock);
    assert(bus->listener_count < BUS_LISTENERS_MAX);
    bus->listeners[bus->listener_count++] = (struct bus_listener){ notify, context };
}

bool absence_outwait(struct absence *absence)
{
    if (absence->pause_ms == 0) {
        absence->patience = deadline_in(absence->limit_ms ? absence->limit_ms : BUS_ABSENCE_MS);
        absence->pause_ms = PAUSE_FIRST_MS;
    }
    if (deadline_passed(absence->patience))
        return false;
    deadline_sleep(deadline_in(absence->pause_ms));
    absence->pause_ms = 2 * absence->pause_ms < PAUSE_MAX_MS ? 2 * absence->pause_ms : PAUSE_MAX_MS;
    return true;
}

static struct subject subject_of(const char *service, const char *host, const char *method)
{
    struct subject subject;
    text_format(subject.text, sizeof(subject.text), "%s.%s%s%s", service, host, method ? "." : "",
                method ? method : "");
    return subject;
}

struct subject subject_of_worker(const char *host, const char *method)
{
    return subject_of("worker", host, method);
}

struct subject subject_of_gateway(const char *host, const char *method)
{
    return subject_of("gateway", host, method);
}

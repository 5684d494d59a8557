/* The connection. */
#include "lib/bus_private.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/random.h"
#include "lib/text.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#define PASSWORD_USER "berth"
#define RECONNECT_MS 100
#define CLOSE_MS 2000
#define PAUSE_FIRST_MS 5
#define PAUSE_MAX_MS 100

/* A server of a cluster that has gone silent is left for another after these. A lone one has no other. */
#define PING_MS 2000
#define PINGS_UNANSWERED_MAX 3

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

/* cnats gives up by itself when a server has twice refused the same credentials. */
static void on_closed(natsConnection *connection, void *closure)
{
    (void)connection;
    struct bus *bus = closure;
    void (*notify)(void) = bus->on_expulsion;
    if (notify)
        notify();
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
    (void)subscription, (void)closure;
    const char *detail = "";
    if (status == NATS_NOT_PERMITTED)
        natsConnection_GetLastError(connection, &detail);
    log_warn("bus: %s", *detail ? detail : natsStatus_GetText(status));
}

/* On a locked bus each user may listen only under its own prefix. */
static struct subject inbox_prefix_of(const struct bus_access *access)
{
    struct subject prefix = { "_INBOX" };
    if (*access->credentials)
        text_format(prefix.text, sizeof(prefix.text), "_INBOX.%s%s%s", access->user, access->host ? "." : "",
                    access->host ? access->host : "");
    return prefix;
}

static natsStatus options_secure(natsOptions *options, const struct bus_access *access)
{
    natsStatus status = access->roots ? natsOptions_SetSecure(options, true) : NATS_OK;
    if (status == NATS_OK && access->roots)
        status = natsOptions_SetCATrustedCertificates(options, access->roots);
    if (status != NATS_OK)
        return status;
    if (!*access->credentials)
        return *access->password ? natsOptions_SetUserInfo(options, PASSWORD_USER, access->password) : NATS_OK;
    status = natsOptions_SetUserCredentialsFromFiles(options, access->credentials, NULL);
    return status != NATS_OK ? status : natsOptions_SetCustomInboxPrefix(options, inbox_prefix_of(access).text);
}

static natsStatus connect_once(struct bus *bus, struct bus_servers *servers, const struct bus_access *access)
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
    if (status == NATS_OK)
        status = options_secure(options, access);
    if (status == NATS_OK)
        status = natsConnection_Connect(&bus->connection, options);
    natsOptions_Destroy(options);
    return status;
}

static int connection_refuse(const struct bus_access *access, natsStatus status, struct error *err)
{
    if (status == NATS_CONNECTION_AUTH_FAILED && *access->credentials)
        return error_refuse(err, ERROR_UNAUTHORIZED,
                            "the bus at %s refused %s/%s.creds: it is revoked, or from another pool", access->urls,
                            access->credentials_dir, access->user);
    if (status == NATS_CONNECTION_AUTH_FAILED)
        return error_refuse(err, ERROR_UNAUTHORIZED, "the bus at %s refused the password in bus.password",
                            access->urls);
    bool is_about_tls = status == NATS_SSL_ERROR || status == NATS_SECURE_CONNECTION_REQUIRED ||
                        status == NATS_SECURE_CONNECTION_WANTED;
    return error_refuse(err, ERROR_UNAVAILABLE, "cannot reach the bus at %s: %s%s", access->urls,
                        natsStatus_GetText(status), is_about_tls ? "; check bus.ca_file" : "");
}

int bus_connect(const struct bus_access *access, struct deadline deadline, struct bus **out, struct error *err)
{
    struct bus_servers servers;
    int r = bus_servers_parse(access->urls, &servers, err);
    if (r < 0)
        return r;
    CLEANUP(bus_freep) struct bus *bus = calloc(1, sizeof(*bus));
    if (!bus)
        return error_no_memory(err);
    pthread_mutex_init(&bus->lock, NULL);
    pthread_cond_init(&bus->caller_left, NULL);
    bus->is_cluster = servers.count > 1;
    bus->callers = 1; /* The connection. */
    bus->host = *access->credentials ? access->host : NULL;
    text_format(bus->inbox, sizeof(bus->inbox), "%s.%016" PRIx64 ".", inbox_prefix_of(access).text, random_u64());

    natsStatus status;
    while ((status = connect_once(bus, &servers, access)) != NATS_OK) {
        if (status == NATS_CONNECTION_AUTH_FAILED || status == NATS_INVALID_ARG || deadline_passed(deadline))
            break;
        deadline_sleep(deadline_in(RECONNECT_MS / 4));
    }
    if (status == NATS_OK)
        status = subscribe(bus, bus->inbox, bus_on_reply, &bus->replies);
    if (status == NATS_OK)
        status = subscribe(bus, BUS_HELLO_PREFIX, bus_on_hello, &bus->hellos);
    if (status != NATS_OK)
        return connection_refuse(access, status, err);
    *out = TAKE(bus);
    return 0;
}

/* cnats runs our callbacks on threads of its own, and they must all have returned before the bus is freed. */
static bool close_and_wait(struct bus *bus)
{
    struct deadline deadline = deadline_in(CLOSE_MS);
    bus->on_expulsion = NULL;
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

bool bus_is_confined(const struct bus *bus)
{
    return bus->host != NULL;
}

void bus_on_expulsion(struct bus *bus, void (*notify)(void))
{
    bus->on_expulsion = notify;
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

struct subject subject_from_host(const char *service, const char *host, const char *method)
{
    struct subject subject;
    text_format(subject.text, sizeof(subject.text), "%s." BUS_FROM "%s.%s", service, host, method);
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

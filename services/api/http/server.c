#include "services/api/http/server.h"

#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/text.h"
#include "services/api/http/client.h"
#include "services/api/http/exchange.h"
#include "services/api/http/json_text.h"
#include "services/api/http/tls.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#define THREAD_STACK_BYTES ((size_t)256 * 1024)
/* Parsing takes time in proportion to json_text_weight(). A request's first turn pays for a small body. */
#define JSON_WEIGHT_PER_US 512
#define PREPAID_MIN_US 400
/* Every connection keeps these pages for as long as it is open. */
#define WIPED_STACK_BYTES (16 * 1024)

/* A connection's buffers, and so the limit on a request's head. */
#define CONNECTION_MEMORY_BYTES ((size_t)32 * 1024)

/* A body that nobody wants is read and dropped if it is this small, which keeps the connection open. */
#define SMALL_BODY_BYTES ((uint64_t)64 * 1024)

/* How long a client may go on sending a body that has been refused. */
#define DROP_MS 30000

/* A body that is gathered in memory gets this many of the client's timeouts in all. */
#define GATHER_TIMEOUTS 4

/* Refusals that no tenant pays for could come in a tight loop, so the connection's next request waits. */
#define REST_MS 100
/* As long as its Retry-After says. */
#define REST_AFTER_429_MS 1000

#define HANDSHAKE_MAX_MS 10000
#define STOP_POLL_MS 10
/* For the last replies to pass through TLS. */
#define STOP_LINGER_MS 200

static struct metric requests = {
    "berth_http_requests_total", METRIC_COUNTER, "By the class of their status.", { "status" }
};
static struct metric latency = { "berth_http_request_seconds", METRIC_HISTOGRAM,
                                 "From a request's head to its reply's." };

static struct http_server {
    struct http_server_options options;
    struct http_clients clients;
    struct MHD_Daemon *daemon;
    atomic_uint awaited_count;
    atomic_bool is_stopping;
} the_server;

static void set_awaited(struct http_exchange *http, bool is_awaited)
{
    if (is_awaited != http->is_awaited)
        the_server.awaited_count += is_awaited ? 1U : -1U;
    http->is_awaited = is_awaited;
}

static void choose_request_id(struct http_exchange *http)
{
    static const char *const headers[] = { "X-Request-Id", "X-Correlation-Id" };
    static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._:-";
    for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
        const char *id = http_header(http, headers[i]);
        if (id && id[0] && !id[strspn(id, allowed)] && text_copy(http->request_id, REQUEST_ID_SIZE, id) == 0)
            return;
    }
    id_generate("req_", http->request_id);
}

/* The query is left out, since it may hold a signature. */
static void note_reply(const struct http_exchange *http)
{
    double seconds = (double)(clock_monotonic_us() - http->began_us) / 1e6;
    char class[8];
    (void)text_format(class, sizeof(class), "%uxx", http->status / 100);
    metric_add(&requests, class, NULL, 1);
    metric_observe(&latency, NULL, NULL, seconds);
    log_debug("%.16s %.256s: %u in %.1f ms", http->method, http->path, http->status, 1000 * seconds);
}

static void track_connection(void *context, struct MHD_Connection *connection, void **client,
                             enum MHD_ConnectionNotificationCode event)
{
    struct http_server *server = context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        http_client_free(TAKE(*client));
        return;
    }
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    *client = http_client_new(&server->clients, fd);
    if (!*client)
        (void)shutdown(fd, SHUT_RDWR);
}

/* Only here does the library show the target before it is decoded. */
static void *open_exchange(void *context, const char *target, struct MHD_Connection *connection)
{
    (void)context;
    struct http_client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    return client && target ? http_exchange_new(connection, client, target) : NULL;
}

/* Closing a socket with unread input resets it, and a client that is still sending would lose the reply. */
static void linger(int fd)
{
    struct deadline until = deadline_in(DROP_MS);
    (void)shutdown(fd, SHUT_WR);
    while (!deadline_passed(until) && deadline_poll(until, fd, POLLIN) > 0) {
        char dropped[16 * 1024];
        if (recv(fd, dropped, sizeof(dropped), MSG_DONTWAIT) <= 0)
            return;
    }
}

static void close_exchange(void *context, struct MHD_Connection *connection, void **exchange,
                           enum MHD_RequestTerminationCode cause)
{
    (void)context;
    (void)connection;
    struct http_exchange *http = TAKE(*exchange);
    if (!http)
        return;
    struct http_client *client = http->client;
    int fd = http_client_fd(http);
    bool was_answered = cause == MHD_REQUEST_TERMINATED_COMPLETED_OK;
    bool lingers = was_answered && http->is_cut_short;
    bool rests = was_answered && http->status >= 400 && !http->ticket.party;
    uint64_t rest_ms = http->status == MHD_HTTP_TOO_MANY_REQUESTS ? REST_AFTER_429_MS : REST_MS;
    set_awaited(http, false);
    http_exchange_free(http);
    log_set_request(NULL);
    http_client_await(client, HTTP_PATIENCE_IDLE);
    if (lingers)
        linger(fd);
    else if (rests)
        (void)deadline_poll(deadline_in(rest_ms), fd, POLLRDHUP);
}

static void fail(struct http_exchange *http, struct error *err)
{
    http->receiver = NULL;
    if (http->response)
        MHD_destroy_response(TAKE(http->response));
    if (http->reply_error)
        http->reply_error(http->error_context, err);
}

static enum MHD_Result send_reply(struct http_exchange *http)
{
    if (!http->response)
        return MHD_NO;
    if (http->shows_request_id && MHD_add_response_header(http->response, "X-Request-Id", http->request_id) != MHD_YES)
        return MHD_NO;
    if (the_server.is_stopping && !http->is_open_ended)
        (void)MHD_add_response_header(http->response, "Connection", "close");
    note_reply(http);
    set_awaited(http, !http->is_open_ended);
    return MHD_queue_response(http->connection, http->status, http->response);
}

static enum MHD_Result take_head(const struct http_server *server, struct http_exchange *http)
{
    http->began_us = clock_monotonic_us();
    http->is_secure = server->options.certificate != NULL;
    choose_request_id(http);
    log_set_request(http->request_id);
    set_awaited(http, true);

    struct error err = { 0 };
    if (server->options.handle(server->options.context, http, &err) < 0)
        fail(http, &err);
    http->body_until = deadline_in(http->receiver ? GATHER_TIMEOUTS * server->options.client_timeout_ms : DROP_MS);

    /* The library sends a reply now or after the whole body. Now means that it closes the connection. */
    uint64_t size = http_body_size(http);
    http->is_cut_short = !http->receiver && (size > SMALL_BODY_BYTES || (size > 0 && http_header(http, "Expect")));
    return http->is_cut_short ? send_reply(http) : MHD_YES;
}

static int gather(struct http_exchange *http, struct span bytes, struct error *err)
{
    return ticket_hold(&http->body_held_bytes, http->body_held_bytes + json_text_weight(bytes), err);
}

static enum MHD_Result take_body(struct http_exchange *http, struct span bytes)
{
    const struct http_receiver *receiver = http->receiver;
    if ((!receiver || receiver->is_gathered) && deadline_passed(http->body_until))
        return MHD_NO;

    struct error err = { 0 };
    if (receiver && ((receiver->is_gathered && gather(http, bytes, &err) < 0) ||
                     receiver->take(http->receiver_context, bytes, &err) < 0)) {
        fail(http, &err);
        http->body_until = deadline_in(DROP_MS);
    }
    return MHD_YES;
}

/* Only a body that was gathered holds any bytes. */
static int pay_for_parsing(const struct http_exchange *http, struct error *err)
{
    uint64_t parse_us = http->body_held_bytes / JSON_WEIGHT_PER_US;
    return parse_us >= PREPAID_MIN_US ? ticket_prepay(parse_us, err) : 0;
}

static enum MHD_Result take_end(struct http_exchange *http)
{
    struct error err = { 0 };
    const struct http_receiver *receiver = TAKE(http->receiver);
    if (receiver && (pay_for_parsing(http, &err) < 0 || receiver->finish(http->receiver_context, &err) < 0))
        fail(http, &err);
    return send_reply(http);
}

/* Routes pass tokens and keys by value, which leaves copies in frames that have ended. */
__attribute__((noinline)) static void wipe_stack(void)
{
    uint8_t below[WIPED_STACK_BYTES];
    explicit_bzero(below, sizeof(below));
}

/* Called for the head, for each piece of the body, and for the end. */
static enum MHD_Result advance(void *context, struct MHD_Connection *connection, const char *decoded_path,
                               const char *method, const char *version, const char *bytes, size_t *size,
                               void **exchange)
{
    (void)connection;
    (void)decoded_path;
    (void)version;
    struct http_exchange *http = *exchange;
    if (!http)
        return MHD_NO;

    http_client_serve(http->client);
    enum MHD_Result result;
    if (!http->method) {
        http->method = method;
        result = take_head(context, http);
    } else if (*size > 0) {
        result = take_body(http, (struct span){ (const uint8_t *)bytes, *size });
        *size = 0;
    } else {
        result = take_end(http);
    }
    wipe_stack();
    bool is_patient = http->receiver && http->receiver->is_patient;
    if (is_patient)
        set_awaited(http, false);
    http_client_await(http->client, is_patient           ? HTTP_PATIENCE_LONG
                                    : http->ticket.party ? HTTP_PATIENCE_BRIEF
                                                         : HTTP_PATIENCE_IDLE);
    return result;
}

/* Nearly all of it is about clients that went away. */
__attribute__((format(printf, 2, 0))) static void log_library(void *context, const char *format, va_list arguments)
{
    (void)context;
    char line[256];
    (void)vsnprintf(line, sizeof(line), format, arguments);
    log_debug("http: %.*s", (int)strcspn(line, "\n"), line);
}

/* The library closes the socket if it cannot take it. */
static void serve_decrypted(void *daemon, int fd)
{
    static const struct sockaddr nameless = { AF_UNIX };
    (void)MHD_add_connection(daemon, fd, &nameless, sizeof(nameless));
}

int http_server_start(const struct http_server_options *options, struct error *err)
{
    struct http_server *server = &the_server;
    server->options = *options;
    int r = http_clients_start(&server->clients, options->connections_max, options->client_timeout_ms, err);
    if (r < 0)
        return r;

    /* A connection that has been cut off takes a moment to go. */
    unsigned sockets_max = options->connections_max + options->connections_max / 4 + 64;
    struct MHD_OptionItem items[] = {
        { MHD_OPTION_CONNECTION_LIMIT, sockets_max },
        { MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES },
        { MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES },
        { MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)track_connection, server },
        { MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)open_exchange },
        { MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)close_exchange },
        { options->certificate ? MHD_OPTION_END : MHD_OPTION_LISTEN_SOCKET, options->listen_fd },
        { MHD_OPTION_END },
    };
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | MHD_ALLOW_UPGRADE |
                     MHD_USE_ERROR_LOG | (options->certificate ? MHD_USE_NO_LISTEN_SOCKET : 0);
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, advance, server, MHD_OPTION_EXTERNAL_LOGGER, log_library,
                                      NULL, MHD_OPTION_ARRAY, items, MHD_OPTION_END);
    if (!server->daemon)
        return error_set(err, -EIO, "cannot start the HTTP server; log.level = debug shows why");
    /* So that the first failure shows as a rise. */
    metric_add(&requests, "5xx", NULL, 0);
    const struct tls_options tls = { options->listen_fd, options->certificate,
                                     sockets_max,        MIN(options->client_timeout_ms, HANDSHAKE_MAX_MS),
                                     serve_decrypted,    server->daemon };
    return options->certificate ? tls_start(&tls, err) : 0;
}

void http_server_stop(struct deadline deadline)
{
    struct http_server *server = &the_server;
    server->is_stopping = true;
    (void)MHD_quiesce_daemon(server->daemon);
    (void)shutdown(server->options.listen_fd, SHUT_RDWR);
    while (server->awaited_count > 0 && !deadline_passed(deadline))
        deadline_sleep(deadline_in(STOP_POLL_MS));
    if (server->options.certificate)
        deadline_sleep(deadline_in(STOP_LINGER_MS));
}

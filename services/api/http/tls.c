#include "services/api/http/tls.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/thread.h"
#include "services/api/http/client.h"

#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>

#define THREAD_STACK_BYTES ((size_t)128 * 1024)
#define RECORD_BYTES 16384
/* With the client's socket, this must hold less than a guest's ring does. */
#define PAIR_BUFFER_BYTES 32768
#define ACCEPT_PAUSE_MS 50
/* How long a client may take over the last bytes. */
#define PARTING_MS 60000

static struct tls_options front;
/* They are idle until the server has them, and once it has let go. */
static struct http_clients clients;

struct connection {
    int fd;
    struct http_client *client;
};

/* Bytes on their way in one direction. */
struct flow {
    size_t start, end;
    bool is_closed; /* Its source has ended, or its destination takes no more. */
    uint8_t bytes[RECORD_BYTES];
};

struct relay {
    SSL *session;
    struct pollfd client, server;
    struct flow in, out;
};

static void session_freep(SSL **session)
{
    SSL_free(*session);
}

/* After a call that moved nothing: what to wait for, or 0 if the connection has failed or ended. */
static short awaited_by(SSL *session, int result)
{
    int cause = SSL_get_error(session, result);
    ERR_clear_error();
    return cause == SSL_ERROR_WANT_READ ? POLLIN : cause == SSL_ERROR_WANT_WRITE ? POLLOUT : 0;
}

static bool handshake(SSL *session, int fd)
{
    struct deadline deadline = deadline_in(front.handshake_ms);
    for (int result; (result = SSL_accept(session)) != 1;) {
        short awaited = awaited_by(session, result);
        if (!awaited || deadline_passed(deadline) || deadline_poll(deadline, fd, awaited) < 0)
            return false;
    }
    return true;
}

/* Each returns whether it has made progress, and otherwise says in the relay what it waits for. */
static bool inward(struct relay *relay)
{
    struct flow *flow = &relay->in;
    if (flow->start < flow->end) {
        ssize_t sent = send(relay->server.fd, &flow->bytes[flow->start], flow->end - flow->start, MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN) {
            relay->server.events |= POLLOUT;
            return false;
        }
        /* What the server has closed on is dropped, since closing with unread input would reset its reply. */
        flow->start = sent < 0 ? flow->end : flow->start + (size_t)sent;
        return true;
    }
    if (flow->is_closed)
        return false;
    int size = SSL_read(relay->session, flow->bytes, sizeof(flow->bytes));
    short awaited = size > 0 ? 0 : awaited_by(relay->session, size);
    relay->client.events = (short)(relay->client.events | awaited);
    flow->start = 0;
    flow->end = size > 0 ? (size_t)size : 0;
    flow->is_closed = size <= 0 && !awaited;
    if (flow->is_closed)
        (void)shutdown(relay->server.fd, SHUT_WR);
    return !awaited;
}

static bool outward(struct relay *relay)
{
    struct flow *flow = &relay->out;
    if (flow->is_closed)
        return false;
    if (flow->start < flow->end) {
        int size = SSL_write(relay->session, &flow->bytes[flow->start], (int)(flow->end - flow->start));
        short awaited = size > 0 ? 0 : awaited_by(relay->session, size);
        relay->client.events = (short)(relay->client.events | awaited);
        flow->start += size > 0 ? (size_t)size : 0;
        if (size <= 0 && !awaited)
            flow->is_closed = relay->in.is_closed = true;
        return !awaited;
    }
    ssize_t size = recv(relay->server.fd, flow->bytes, sizeof(flow->bytes), 0);
    if (size < 0 && errno == EAGAIN) {
        relay->server.events |= POLLIN;
        return false;
    }
    flow->start = 0;
    flow->end = size > 0 ? (size_t)size : 0;
    flow->is_closed = size <= 0;
    if (flow->is_closed) {
        (void)SSL_shutdown(relay->session);
        ERR_clear_error();
        (void)shutdown(relay->client.fd, SHUT_WR);
    }
    return true;
}

static struct deadline parting_begin(struct http_client *client)
{
    http_client_await(client, HTTP_PATIENCE_IDLE);
    return deadline_in(PARTING_MS);
}

/* The server times its clients, so this needs a deadline only once the server has let go. */
static void relay_run(struct relay *relay, struct http_client *client)
{
    struct deadline parting = { 0 };
    while (!relay->in.is_closed || !relay->out.is_closed) {
        if (parting.at_ms && deadline_passed(parting))
            return;
        relay->client.events = relay->server.events = 0;
        bool has_moved = inward(relay);
        has_moved |= outward(relay);
        if (!parting.at_ms && relay->out.is_closed)
            parting = parting_begin(client);
        if (has_moved)
            continue;

        struct pollfd waits[] = { relay->client, relay->server };
        if (parting.at_ms && !waits[1].events)
            waits[1].fd = -1;
        if (poll(waits, ARRAY_SIZE(waits), parting.at_ms ? deadline_left_ms(parting) : -1) < 0 ||
            (waits[0].revents & (POLLERR | POLLHUP) && !(waits[0].revents & POLLIN)))
            return;
        if (!parting.at_ms && waits[1].revents & POLLHUP)
            parting = parting_begin(client);
    }
}

static void connection_serve(int fd, struct http_client *client)
{
    CLEANUP(session_freep) SSL *session = certificate_session_new(front.certificate);
    int ends[2];
    if (!session || !SSL_set_fd(session, fd) || !handshake(session, fd) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return;
    CLEANUP(closep) int own_end = ends[0];
    (void)setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){ PAIR_BUFFER_BYTES }, sizeof(int));
    http_client_serve(client);
    front.serve(front.context, ends[1]);
    /* Not zeroed, so that an idle connection touches few pages. */
    struct relay relay;
    relay.session = session;
    relay.client = (struct pollfd){ fd };
    relay.server = (struct pollfd){ own_end };
    relay.in.start = relay.in.end = relay.out.start = relay.out.end = 0;
    relay.in.is_closed = relay.out.is_closed = false;
    relay_run(&relay, client);
}

static void connection_freep(struct connection **connection)
{
    if (!*connection)
        return;
    http_client_free((*connection)->client);
    closep(&(*connection)->fd);
    free(TAKE(*connection));
}

static void *connection_run(void *argument)
{
    CLEANUP(connection_freep) struct connection *connection = argument;
    connection_serve(connection->fd, connection->client);
    return NULL;
}

static void connection_start(int fd, const pthread_attr_t *attributes)
{
    CLEANUP(connection_freep) struct connection *connection = malloc(sizeof(*connection));
    if (!connection) {
        closep(&fd);
        return;
    }
    *connection = (struct connection){ fd, http_client_new(&clients, fd) };
    pthread_t thread;
    if (connection->client && pthread_create(&thread, attributes, connection_run, connection) == 0)
        connection = NULL;
}

static void *keep_accepting(void *argument)
{
    (void)argument;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (;;) {
        (void)poll(&(struct pollfd){ front.listen_fd, POLLIN }, 1, -1);
        int fd = accept4(front.listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0)
            connection_start(fd, &attributes);
        else if (errno == EINVAL)
            return NULL;
        else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)
            deadline_sleep(deadline_in(ACCEPT_PAUSE_MS));
    }
}

int tls_start(const struct tls_options *options, struct error *err)
{
    front = *options;
    int r = http_clients_start(&clients, options->connections_max, PARTING_MS, err);
    return r < 0 ? r : thread_start("tls", keep_accepting, NULL, err);
}

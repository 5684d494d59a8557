#include "cli/client/call.h"
#include "cli/client/lookup.h"
#include "cli/client/sandbox.h"
#include "cli/client/tunnel.h"
#include "cli/output/print.h"
#include "cli/output/report.h"
#include "cli/signals.h"
#include "cli/verbs/verbs.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#define CONNECTIONS_MAX 512
/* Half of a session's life, so that every connection starts with hours to spare. */
#define SESSION_USE_MS ((uint64_t)12 * 60 * 60 * 1000)

struct connection {
    pthread_t thread;
    struct client *client; /* NULL while the slot is free. */
    struct session_id session;
    int fd;
    atomic_bool has_ended;
};

struct forward {
    struct client *client;
    struct sandbox_id sandbox;
    uint16_t local_port, guest_port;
    struct session_id session;
    struct deadline renewal;
    int listener;
    int stop_fd;
    struct connection connections[CONNECTIONS_MAX];
};

static int ports_parse(const char *text, struct forward *forward, struct error *err)
{
    const char *colon = strchr(text, ':');
    CLEANUP(freep) char *local_text = strndup(text, strcspn(text, ":"));
    uint64_t local = 0;
    uint64_t guest = 0;
    if (!local_text || text_to_u64(local_text, UINT16_MAX, &local) < 0 ||
        text_to_u64(colon ? colon + 1 : text, UINT16_MAX, &guest) < 0 || guest == 0)
        return usage_refuse(err, "\"%s\" is not PORT or LOCAL:PORT, with ports up to 65535", text);
    forward->local_port = (uint16_t)local;
    forward->guest_port = (uint16_t)guest;
    return 0;
}

static int listener_open(struct forward *forward, struct error *err)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons(forward->local_port),
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof address;
    int fd = forward->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return error_errno(err, -errno, "cannot listen on 127.0.0.1:%u (0:%u would pick a free port)",
                           forward->local_port, forward->guest_port);
    forward->local_port = ntohs(address.sin_port);
    return 0;
}

/* Each connection takes several descriptors, most of them libcurl's. */
static void descriptor_limit_raise(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

static int session_renew(struct forward *forward, struct error *err)
{
    if (!deadline_passed(forward->renewal))
        return 0;
    json_auto_t *request = json_pack("{siss}", "port", forward->guest_port, "protocol", "tcp");
    int r = sandbox_call_session(forward->client, forward->sandbox, "port-sessions", request, &forward->session, err);
    if (r == 0)
        forward->renewal = deadline_in(SESSION_USE_MS);
    return r;
}

static void session_revoke(struct forward *forward)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/sessions/%s", forward->sandbox.text, forward->session.text);
    /* It expires by itself, so it is not worth waiting for a server that is away. */
    forward->client->was_reached = false;
    (void)call_json(forward->client, (struct api_request){ .method = "DELETE", .path = path.text }, NULL,
                    &(struct error){ 0 });
}

/* A plain close would let the peer take half of a stream for the whole. */
static void peer_reset(int *fd)
{
    (void)setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
    closep(fd);
}

static void *connection_run(void *context)
{
    struct connection *connection = context;
    struct error err = { 0 };
    int r = tunnel_carry(connection->client, connection->session, connection->fd, &err);
    if (r < 0 && r != -EINTR)
        report("a connection failed: %s", err.message);
    if (r < 0)
        peer_reset(&connection->fd);
    closep(&connection->fd);
    connection->has_ended = true;
    return NULL;
}

static void connection_join(struct connection *connection)
{
    if (!connection->client)
        return;
    pthread_join(connection->thread, NULL);
    client_freep(&connection->client);
    connection->has_ended = false;
}

static struct connection *slot_find(struct forward *forward)
{
    for (struct connection *slot = forward->connections; slot < forward->connections + CONNECTIONS_MAX; slot++) {
        if (slot->has_ended)
            connection_join(slot);
        if (!slot->client)
            return slot;
    }
    return NULL;
}

/* On success the connection owns the descriptor. */
static int connection_start(struct forward *forward, int fd, struct error *err)
{
    struct connection *connection = slot_find(forward);
    if (!connection)
        return error_refuse(err, ERROR_CAPACITY, "%d are open already", CONNECTIONS_MAX);
    int r = session_renew(forward, err);
    if (r == 0)
        r = client_clone(forward->client, &connection->client, err);
    if (r < 0)
        return r;

    connection->client->interrupt_fd = forward->stop_fd;
    connection->session = forward->session;
    connection->fd = fd;
    r = pthread_create(&connection->thread, NULL, connection_run, connection);
    if (r == 0)
        return 0;
    client_freep(&connection->client);
    return error_errno(err, -r, "cannot start a thread");
}

static int connections_accept(struct forward *forward, struct error *err)
{
    while (signals_take() == 0) {
        struct pollfd waits[] = { { .fd = forward->listener, .events = POLLIN },
                                  { .fd = signals_fd(), .events = POLLIN } };
        (void)poll(waits, ARRAY_SIZE(waits), -1);
        int fd = accept4(forward->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0 && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
            return error_errno(err, -errno, "cannot accept a connection");
        if (fd >= 0 && connection_start(forward, fd, err) < 0) {
            report("refused a connection: %s", err->message);
            peer_reset(&fd);
        }
    }
    return 0;
}

static int forward_announce(const struct forward *forward, bool as_json, struct error *err)
{
    int r = 0;
    if (as_json) {
        json_auto_t *facts = json_pack("{sssssisi}", "sandbox_id", forward->sandbox.text, "local_address", "127.0.0.1",
                                       "local_port", forward->local_port, "port", forward->guest_port);
        r = print_json_line(facts, err);
    } else {
        print_line("Forwarding 127.0.0.1:%u to port %u of %s", forward->local_port, forward->guest_port,
                   forward->sandbox.text);
    }
    (void)fflush(stdout);
    return r;
}

static void forward_clear(struct forward *forward)
{
    closep(&forward->listener);
    (void)eventfd_write(forward->stop_fd, 1);
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        connection_join(&forward->connections[i]);
    if (*forward->session.text)
        session_revoke(forward);
    closep(&forward->stop_fd);
    client_freep(&forward->client);
}

static int run_port(const struct arguments *args, struct error *err)
{
    CLEANUP(forward_clear) struct forward forward = { .listener = -1, .stop_fd = eventfd(0, EFD_CLOEXEC) };
    if (forward.stop_fd < 0)
        return error_errno(err, -errno, "cannot make an eventfd");
    descriptor_limit_raise();

    int r = ports_parse(args->operands[1], &forward, err);
    if (r == 0)
        r = lookup_open(args->operands[0], &forward.client, &forward.sandbox, err);
    if (r == 0)
        r = listener_open(&forward, err);
    if (r == 0)
        r = session_renew(&forward, err);
    if (r == 0)
        r = signals_catch(err);
    if (r == 0)
        r = forward_announce(&forward, arguments_has(args, &option_json), err);
    return r < 0 ? r : connections_accept(&forward, err);
}

const struct command command_port = {
    .name = "port",
    .operands = "SANDBOX [LOCAL:]PORT",
    .summary = "Forward a local TCP port to a sandbox",
    .description = "It listens on 127.0.0.1 until Ctrl-C. LOCAL is the same as PORT by default, and 0 picks a free "
                   "port.",
    .options = COMMAND_OPTIONS(&option_json),
    .operands_min = 2,
    .operands_max = 2,
    .run = run_port,
};

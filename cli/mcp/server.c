#include "cli/mcp/server.h"

#include "cli/mcp/call.h"
#include "cli/mcp/protocol.h"
#include "cli/mcp/runner.h"
#include "cli/output/size.h"
#include "lib/cleanup.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define RUNNERS_MAX 32
#define PIECE_BYTES ((size_t)64 * 1024)
/* A client that sends and never reads is made to wait. */
#define UNSENT_MAX_BYTES ((size_t)16 * 1024 * 1024)
#define PARTING_MS 1000
#define CANCELLED_MAX_MS 60000

struct server {
    struct estate *estate;
    int signals_fd;
    struct buffer line, unsent;
    bool is_line_too_long;
    bool is_ending;
    struct runner runners[RUNNERS_MAX];
};

static void server_clear(struct server *server)
{
    closep(&server->signals_fd);
    buffer_clear(&server->line);
    buffer_clear(&server->unsent);
}

/* Takes the reply, which may be NULL. Without memory for it, the client would wait for ever. */
static void reply_queue(struct server *server, json_t *reply)
{
    CLEANUP(freep) char *text = reply ? json_dumps(reply, JSON_COMPACT) : NULL;
    if (reply && (!text || buffer_printf(&server->unsent, "%s\n", text) < 0))
        server->is_ending = true;
    json_decref(reply);
}

static void call_start(struct server *server, const struct tool *tool, struct message *request)
{
    struct runner *runner = server->runners;
    while (runner < server->runners + RUNNERS_MAX && runner->pid)
        runner++;
    struct error err = { 0 };
    int r = runner < server->runners + RUNNERS_MAX
                ? runner_start(runner, server->estate, tool, request, &err)
                : error_refuse(&err, ERROR_RATE, "%d calls are under way; wait for one to end", RUNNERS_MAX);
    if (r < 0)
        reply_queue(server, protocol_reply(request, call_failure(&err)));
}

/* NULL stands for all. */
static void calls_cancel(struct server *server, const json_t *id)
{
    for (struct runner *runner = server->runners; runner < server->runners + RUNNERS_MAX; runner++)
        if (runner->pid && (!id || json_equal(id, runner->request.id)))
            runner_cancel(runner);
}

/* Returns whether any is still under way. */
static bool calls_collect(struct server *server)
{
    bool is_busy = false;
    for (struct runner *runner = server->runners; runner < server->runners + RUNNERS_MAX; runner++) {
        if (runner->pid && waitpid(runner->pid, NULL, WNOHANG) != 0)
            reply_queue(server, runner_finish(runner));
        is_busy |= runner->pid != 0;
    }
    return is_busy;
}

static void line_serve(struct server *server, struct span line)
{
    CLEANUP(message_clear) struct message message = { 0 };
    json_t *reply = NULL;
    const struct tool *tool = NULL;
    if (message_parse(line, &message, &reply) && message.method) {
        const json_t *cancelled = json_object_get(message.params, "requestId");
        if (message.id)
            reply = protocol_answer(server->estate, &message, &tool);
        else if (cancelled && strcmp(message.method, "notifications/cancelled") == 0)
            calls_cancel(server, cancelled);
    }
    if (tool)
        call_start(server, tool, &message);
    reply_queue(server, reply);
}

static void line_end(struct server *server)
{
    struct span line = { server->line.data, server->line.size };
    if (server->is_line_too_long)
        reply_queue(server, message_error(NULL, RPC_INVALID_REQUEST, "a message may have %s at most",
                                          size_format(MESSAGE_MAX_BYTES).text));
    else if (line.size > 1 || (line.size == 1 && *line.data != '\r'))
        line_serve(server, line);
    server->is_line_too_long = false;
    buffer_clear(&server->line);
}

static void input_read(struct server *server)
{
    uint8_t piece[PIECE_BYTES];
    ssize_t count = read(STDIN_FILENO, piece, sizeof piece);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) {
        line_end(server);
        server->is_ending = true;
    }
    for (struct reader in = reader_of(piece, count > 0 ? (size_t)count : 0); in.left > 0;) {
        struct reader start = in;
        reader_seek(&in, '\n');
        size_t size = start.left - in.left;
        if (server->line.size + size > MESSAGE_MAX_BYTES || buffer_append(&server->line, start.next, size) < 0)
            server->is_line_too_long = true;
        if (reader_skip(&in, 1))
            line_end(server);
    }
}

/* A larger write to a pipe could block. */
static void output_write(struct server *server)
{
    struct buffer *unsent = &server->unsent;
    ssize_t count = write(STDOUT_FILENO, unsent->data, unsent->size < PIPE_BUF ? unsent->size : PIPE_BUF);
    if (count >= 0) {
        buffer_consume(unsent, (size_t)count);
    } else if (errno != EAGAIN && errno != EINTR) {
        buffer_clear(unsent);
        server->is_ending = true;
    }
}

static void signals_read(struct server *server)
{
    for (struct signalfd_siginfo info; read(server->signals_fd, &info, sizeof info) == sizeof info;)
        server->is_ending |= info.ssi_signo != SIGCHLD;
}

static int signals_open(struct server *server, struct error *err)
{
    static const int taken[] = { SIGCHLD, SIGINT, SIGTERM, SIGHUP };
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
        sigaddset(&set, taken[i]);
    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    server->signals_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return server->signals_fd < 0 ? error_errno(err, -errno, "cannot watch for signals") : 0;
}

static int serve(struct server *server, struct error *err)
{
    while (!server->is_ending) {
        struct pollfd waits[] = {
            { .fd = server->signals_fd, .events = POLLIN },
            { .fd = server->unsent.size > 0 ? STDOUT_FILENO : -1, .events = POLLOUT },
            { .fd = server->unsent.size < UNSENT_MAX_BYTES ? STDIN_FILENO : -1, .events = POLLIN },
        };
        if (poll(waits, ARRAY_SIZE(waits), -1) < 0 && errno != EINTR)
            return error_errno(err, -errno, "cannot wait for the client");
        if (waits[0].revents) {
            signals_read(server);
            (void)calls_collect(server);
        }
        if (waits[1].revents)
            output_write(server);
        if (waits[2].revents)
            input_read(server);
    }
    return 0;
}

/* Clients kill a server a few seconds after they close its input. So the deleting starts before the wait for a create
 * that is under way. */
static bool server_end(struct server *server)
{
    struct estate *estate = server->estate;
    calls_cancel(server, NULL);
    bool is_clean = estate->is_kept || estate_release(estate);

    struct deadline parting = deadline_in(PARTING_MS);
    while (server->unsent.size > 0 && deadline_poll(parting, STDOUT_FILENO, POLLOUT) > 0)
        output_write(server);
    struct deadline patience = deadline_in(CANCELLED_MAX_MS);
    while (calls_collect(server) && deadline_poll(patience, server->signals_fd, POLLIN) > 0)
        signals_read(server);
    return (estate->is_kept || estate_release(estate)) && is_clean;
}

int server_run(struct estate *estate, struct error *err)
{
    CLEANUP(server_clear) struct server server = { .estate = estate, .signals_fd = -1 };
    int r = signals_open(&server, err);
    if (r < 0)
        return r;
    r = serve(&server, err);
    return server_end(&server) || r < 0 ? r : EXIT_FAILURE;
}

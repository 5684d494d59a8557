#include "guest/stream/intake.h"

#include "lib/cleanup.h"

#include <sys/socket.h>
#include <termios.h>

#define WRITERS_KEPT 64

struct writer {
    uint64_t id;
    uint64_t taken;
    bool has_closed;
    TAILQ_ENTRY(writer) entry;
};

static struct writer *find_writer(struct intake *intake, uint64_t id)
{
    struct writer *writer;
    TAILQ_FOREACH (writer, &intake->writers, entry)
        if (writer->id == id)
            break;
    if (!writer && intake->writer_count == WRITERS_KEPT)
        writer = TAILQ_LAST(&intake->writers, writer_list);

    if (writer) {
        TAILQ_REMOVE(&intake->writers, writer, entry);
    } else {
        writer = calloc(1, sizeof(*writer));
        if (!writer)
            return NULL;
        intake->writer_count++;
    }
    if (writer->id != id)
        *writer = (struct writer){ .id = id };
    TAILQ_INSERT_HEAD(&intake->writers, writer, entry);
    return writer;
}

/* Returns 0 or -EAGAIN. */
static int end_input(struct intake *intake)
{
    int fd = intake->watcher.fd;
    if (fd < 0)
        return 0;
    /* A terminal cannot be half closed: it gets the key for end of file, and stays open. */
    struct termios settings;
    if (intake->kind == INTAKE_TERMINAL && tcgetattr(fd, &settings) == 0)
        return write(fd, &settings.c_cc[VEOF], 1) < 0 && errno == EAGAIN ? -EAGAIN : 0;
    if (intake->kind == INTAKE_SOCKET)
        (void)shutdown(fd, SHUT_WR);
    watcher_close(&intake->watcher);
    return 0;
}

/* Returns 0 when the call has nothing more to give, -EAGAIN while the rest does not fit, or -EPIPE. */
static int pass_on(struct intake *intake, struct writer *writer, const struct call *call)
{
    const Guest__Write *request = call->request->write;
    /* An earlier write is missing. The reply shows from where to send again. */
    if (request->offset > writer->taken)
        return 0;

    struct reader rest = reader_of(call->data.data, call->data.size);
    if (reader_skip(&rest, writer->taken - request->offset) && rest.left) {
        ssize_t size = write(intake->watcher.fd, rest.next, rest.left);
        if (size < 0)
            return errno == EAGAIN ? -EAGAIN : -EPIPE;
        writer->taken += (size_t)size;
        if ((size_t)size < rest.left)
            return -EAGAIN;
    }
    if (!request->close || writer->has_closed)
        return 0;
    int r = end_input(intake);
    writer->has_closed = r >= 0;
    return r;
}

static void reply_written(struct call *call, uint64_t offset)
{
    Guest__Written written = GUEST__WRITTEN__INIT;
    written.offset = offset;
    Guest__Reply reply = GUEST__REPLY__INIT;
    reply.result_case = GUEST__REPLY__RESULT_WRITTEN;
    reply.written = &written;
    call_reply(call, &reply, NULL, 0);
}

/* Returns false if the call is still unanswered. */
static bool try_write(struct intake *intake, struct call *call, bool may_wait)
{
    struct error err = { 0 };
    struct writer *writer = find_writer(intake, call->request->write->writer);
    if (!writer) {
        call_finish(call, error_no_memory(&err), &err);
        return true;
    }
    int r = pass_on(intake, writer, call);
    if (r == -EAGAIN && may_wait)
        return false;
    if (r == -EPIPE)
        call_finish(call, error_set(&err, r, "the input is closed"), &err);
    else
        reply_written(call, writer->taken);
    return true;
}

static void serve_waiting(struct intake *intake)
{
    for (struct call *call = TAILQ_FIRST(&intake->writes), *next; call; call = next) {
        next = TAILQ_NEXT(call, entry);
        if (!try_write(intake, call, true))
            break;
    }
    (void)watcher_set(&intake->watcher, TAILQ_EMPTY(&intake->writes) ? 0 : EPOLLOUT);
}

static void on_writable(struct watcher *watcher, uint32_t events)
{
    struct intake *intake = OWNER_OF(watcher, struct intake, watcher);
    /* A full terminal whose other side is gone would report this for ever. */
    if (events & EPOLLHUP)
        watcher_close(watcher);
    serve_waiting(intake);
}

static void on_impatient_write(struct call *call)
{
    struct intake *intake = OWNER_OF(call->queue, struct intake, writes);
    (void)try_write(intake, call, false);
    serve_waiting(intake);
}

void intake_init(struct intake *intake)
{
    *intake = (struct intake){ .watcher = { .fd = -1, .ready = on_writable } };
    TAILQ_INIT(&intake->writes);
    TAILQ_INIT(&intake->writers);
}

void intake_open(struct intake *intake, int fd, enum intake_kind kind)
{
    intake->watcher.fd = fd;
    intake->kind = kind;
}

void intake_close(struct intake *intake)
{
    watcher_close(&intake->watcher);
    serve_waiting(intake);
}

void intake_clear(struct intake *intake)
{
    intake_close(intake);
    for (struct writer *writer = TAILQ_FIRST(&intake->writers), *next; writer; writer = next) {
        next = TAILQ_NEXT(writer, entry);
        free(writer);
    }
}

int intake_write(struct intake *intake, struct call *call, struct error *err)
{
    if (TAILQ_EMPTY(&intake->writes) && try_write(intake, call, call->request->wait_ms > 0))
        return 0;
    int r = call_keep_data(call, err);
    if (r < 0)
        return r;
    call_park(call, &intake->writes, on_impatient_write);
    (void)watcher_set(&intake->watcher, EPOLLOUT);
    return 0;
}

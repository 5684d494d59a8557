#include "cli/process/input.h"

#include "cli/client/call.h"
#include "lib/cleanup.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#define PIECE_BYTES ((size_t)1024 * 1024)
#define BACKGROUND_RETRY_MS 200
/* A process may take any time to read. After this long the piece is offered again. */
#define UNREAD_MAX_MS ((uint64_t)60 * 60 * 1000)

struct input_feed {
    pthread_t thread;
    struct client *client;
    struct sandbox_id sandbox;
    struct session_id process;
    int fd;
    int stop_fd;
    int result;
    struct error err;
    uint8_t piece[PIECE_BYTES];
};

static bool is_in_background(int fd)
{
    pid_t foreground = tcgetpgrp(fd);
    return foreground > 0 && foreground != getpgrp();
}

/* The only place where the thread can be cancelled. Nothing else could end a read from a terminal whose input
 * another reader took first. */
static ssize_t read_some(int fd, uint8_t *out, size_t size)
{
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    ssize_t count = 0;
    while ((count = read(fd, out, size)) < 0) {
        if (errno == EIO && is_in_background(fd))
            (void)poll(NULL, 0, BACKGROUND_RETRY_MS);
        else if (errno == EAGAIN)
            (void)poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1);
        else if (errno != EINTR)
            break;
    }
    int failure = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);

    /* A terminal that was hung up, and the write-only input that nohup leaves, have simply ended. */
    if (count < 0)
        return failure == EIO || failure == EBADF ? 0 : -failure;
    return count;
}

/* Waits for the first bytes, and adds what follows at once. */
static int piece_read(struct input_feed *feed, size_t *size, bool *is_last)
{
    do {
        ssize_t count = read_some(feed->fd, feed->piece + *size, PIECE_BYTES - *size);
        if (count < 0)
            return error_errno(&feed->err, (int)count, "cannot read the command's input");
        *size += (size_t)count;
        *is_last = count == 0;
    } while (!*is_last && *size < PIECE_BYTES && deadline_poll(deadline_in(0), feed->fd, POLLIN) > 0);
    return 0;
}

static int piece_send(struct input_feed *feed, size_t size, bool is_last)
{
    struct api_path path;
    api_path_format(&path, "/v1/sandboxes/%s/processes/%s/stdin?close=%s", feed->sandbox.text, feed->process.text,
                    is_last ? "true" : "false");
    struct api_request request = {
        .method = "POST",
        .path = path.text,
        .bytes = { feed->piece, size },
        .silence_max_ms = UNREAD_MAX_MS,
        .is_patient = true,
    };
    return call_json(feed->client, request, NULL, &feed->err);
}

static void *feed_run(void *context)
{
    struct input_feed *feed = context;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);

    /* A job in the background must not be stopped for input that its command may never want. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTTIN);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);

    int r = 0;
    for (bool is_last = false; r == 0 && !is_last;) {
        size_t size = 0;
        r = piece_read(feed, &size, &is_last);
        if (r == 0)
            r = piece_send(feed, size, is_last);
    }

    bool is_unwanted = r == -EINTR || feed->err.kind == ERROR_CONFLICT || feed->err.kind == ERROR_NOT_FOUND;
    if (r < 0 && !is_unwanted) {
        feed->result = r;
        (void)remote_signal(feed->client, feed->sandbox, feed->process, SIGKILL, &(struct error){ 0 });
    }
    return NULL;
}

static void feed_freep(struct input_feed **feed)
{
    if (!*feed)
        return;
    client_freep(&(*feed)->client);
    closep(&(*feed)->stop_fd);
    free(TAKE(*feed));
}

int input_feed_start(const struct remote *remote, int fd, struct input_feed **out, struct error *err)
{
    CLEANUP(feed_freep) struct input_feed *feed = calloc(1, sizeof *feed);
    if (!feed)
        return error_no_memory(err);
    feed->sandbox = remote->sandbox;
    feed->process = remote->id;
    feed->fd = fd;
    feed->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (feed->stop_fd < 0)
        return error_errno(err, -errno, "cannot make an eventfd");

    int r = client_clone(remote->control, &feed->client, err);
    if (r < 0)
        return r;
    feed->client->interrupt_fd = feed->stop_fd;
    r = pthread_create(&feed->thread, NULL, feed_run, feed);
    if (r != 0)
        return error_errno(err, -r, "cannot start a thread");
    *out = TAKE(feed);
    return 0;
}

int input_feed_stop(struct input_feed **feed, struct error *err)
{
    CLEANUP(feed_freep) struct input_feed *self = TAKE(*feed);
    if (!self)
        return 0;
    (void)eventfd_write(self->stop_fd, 1);
    pthread_cancel(self->thread);
    pthread_join(self->thread, NULL);
    if (self->result < 0)
        *err = self->err;
    return self->result;
}

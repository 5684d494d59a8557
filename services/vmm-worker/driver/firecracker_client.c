#include "services/vmm-worker/driver/firecracker_client.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/driver/firecracker_reply.h"
#include "services/vmm-worker/host/jail.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#define RETRY_FIRST_MS 1
#define RETRY_MAX_MS 50

/* Nothing announces that a socket has begun to listen. Waits a little, and longer each time. */
static int wait_to_retry(const struct firecracker *fc, unsigned *wait_ms, struct deadline deadline)
{
    if (process_wait(&fc->vm.process, deadline_earlier(deadline, deadline_in(*wait_ms))))
        return -ESRCH;
    if (*wait_ms < RETRY_MAX_MS)
        *wait_ms += 1 + *wait_ms / 8;
    return deadline_passed(deadline) ? -ETIMEDOUT : 0;
}

static int connect_to(const struct firecracker *fc, const char *name, struct deadline deadline)
{
    for (unsigned wait_ms = RETRY_FIRST_MS;;) {
        int fd = jail_connect(fc->slot, name);
        if (fd != -ENOENT && fd != -ECONNREFUSED && fd != -EAGAIN)
            return fd;
        int r = wait_to_retry(fc, &wait_ms, deadline);
        if (r < 0)
            return r;
    }
}

/* A request is far smaller than a new socket's buffer. */
static int send_whole(int fd, const void *bytes, size_t size)
{
    ssize_t sent = send(fd, bytes, size, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EPIPE ? -ECONNRESET : -errno;
    return (size_t)sent == size ? 0 : -EMSGSIZE;
}

/* Adds what comes next to the `*size` bytes that are there. -ECONNRESET at the end of the stream. */
static int receive_more(int fd, char *bytes, size_t *size, size_t max_size, struct deadline deadline)
{
    int r = deadline_poll(deadline, fd, POLLIN);
    if (r < 0)
        return r;
    ssize_t count = recv(fd, &bytes[*size], max_size - *size, 0);
    if (count <= 0)
        return count == 0 ? -ECONNRESET : error_negative(-errno);
    *size += (size_t)count;
    return 0;
}

static int encode_request(const struct firecracker_request *request, struct buffer *out)
{
    if (strcmp(request->method, "GET") == 0)
        return buffer_printf(out, "GET %s HTTP/1.1\r\n\r\n", request->path);

    CLEANUP(freep) char *body = json_dumps(request->body, JSON_COMPACT);
    if (!body)
        return -ENOMEM;
    return buffer_printf(out, "%s %s HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                         request->method, request->path, strlen(body), body);
}

static int exchange(const struct firecracker *fc, const struct firecracker_request *request,
                    struct firecracker_reply *reply, struct deadline deadline)
{
    CLEANUP(buffer_clear) struct buffer encoded = { 0 };
    int r = encode_request(request, &encoded);
    if (r < 0)
        return r;
    CLEANUP(closep) int fd = connect_to(fc, FIRECRACKER_ROOT FIRECRACKER_API_SOCKET, deadline);
    if (fd < 0)
        return fd;

    char bytes[FIRECRACKER_REPLY_MAX_BYTES] = { 0 };
    size_t size = 0;
    r = send_whole(fd, encoded.data, encoded.size);
    while (r == 0 && (r = firecracker_reply_parse(bytes, size, reply)) == -EAGAIN)
        r = receive_more(fd, bytes, &size, sizeof bytes, deadline);
    return r;
}

static int explain(int code, const char *method, const char *object, struct error *err)
{
    switch (code) {
    case -ESRCH:
        return error_set(err, code, "Firecracker ended before %s %s", method, object);
    case -ECONNRESET:
        return error_set(err, code, "Firecracker hung up during %s %s", method, object);
    case -ETIMEDOUT:
        return error_set(err, code, "Firecracker did not answer %s %s in time", method, object);
    case -EBADMSG:
    case -EMSGSIZE:
        return error_set(err, code, "Firecracker's answer to %s %s is malformed or too long", method, object);
    default:
        return error_errno(err, code, "cannot send %s %s to Firecracker", method, object);
    }
}

static int explain_refusal(const struct firecracker_request *request, const struct firecracker_reply *reply,
                           struct error *err)
{
    const char *fault = json_string_value(json_object_get(reply->body, "fault_message"));
    if (!fault)
        return error_set(err, -EIO, "Firecracker refused %s %s with status %u", request->method, request->path,
                         reply->status);

    /* It has no error codes, but passes on the C library's text. */
    int code = strstr(fault, "No space left on device") ? -ENOSPC : -EIO;
    char shown[320];
    return error_set(err, code, "Firecracker refused %s %s: %s", request->method, request->path,
                     text_escape(fault, strlen(fault), shown, sizeof shown));
}

int firecracker_call(const struct firecracker *fc, struct firecracker_request request, json_t **reply,
                     struct deadline deadline, struct error *err)
{
    CLEANUP(firecracker_reply_clear) struct firecracker_reply answer = { 0 };
    int r = exchange(fc, &request, &answer, deadline);
    json_decref(request.body);
    if (r < 0)
        return explain(r, request.method, request.path, err);
    if (answer.status != 200 && answer.status != 204)
        return explain_refusal(&request, &answer, err);
    if (reply)
        *reply = TAKE(answer.body);
    return 0;
}

/* A descriptor, or -ECONNRESET if nothing in the guest listens. */
static int dial_once(const struct firecracker *fc, unsigned port, struct deadline deadline)
{
    CLEANUP(closep) int fd = connect_to(fc, FIRECRACKER_ROOT FIRECRACKER_VSOCK_SOCKET, deadline);
    if (fd < 0)
        return fd;

    char command[32];
    text_format(command, sizeof command, "CONNECT %u\n", port);
    int r = send_whole(fd, command, strlen(command));

    /* A byte at a time, because the guest's own follow at once. */
    char greeting[FIRECRACKER_GREETING_MAX_BYTES] = { 0 };
    size_t size = 0;
    while (r == 0 && (r = firecracker_greeting_parse(greeting, size)) == -EAGAIN)
        r = receive_more(fd, greeting, &size, size + 1, deadline);
    return r < 0 ? r : take_fd(&fd);
}

int firecracker_dial(const struct firecracker *fc, unsigned port, struct deadline deadline, int *out, struct error *err)
{
    int r = 0;
    for (unsigned wait_ms = RETRY_FIRST_MS; r == 0;) {
        r = dial_once(fc, port, deadline);
        if (r >= 0) {
            *out = r;
            return 0;
        }
        if (r == -ECONNRESET)
            r = wait_to_retry(fc, &wait_ms, deadline);
    }
    if (r == -ETIMEDOUT)
        return error_set(err, r, "the guest did not accept a vsock connection in time");
    return explain(r, "CONNECT", "to the guest", err);
}

#include "cli/client/websocket.h"

#include "cli/client/handshake.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/random.h"

#include <endian.h>
#include <string.h>
#include <wslay/wslay.h>

#define RECEIVE_BYTES ((size_t)256 * 1024)
#define HANDSHAKE_TIMEOUT_MS 60000

struct websocket {
    struct client *client;
    CURL *handle;
    curl_socket_t fd;
    wslay_event_context_ptr frames;
    struct buffer unsent;
    struct buffer unparsed;
    struct buffer messages; /* Each after its size, as 32 bits. */
    size_t handed_out;      /* The front of `messages`, which the last receive gave. */
    bool lacks_memory;
    char close_reason[128];
};

static ssize_t on_receive(wslay_event_context_ptr frames, uint8_t *out, size_t size, int flags, void *context)
{
    (void)flags;
    struct websocket *socket = context;
    size_t count = size < socket->unparsed.size ? size : socket->unparsed.size;
    if (count == 0) {
        wslay_event_set_error(frames, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(out, socket->unparsed.data, count);
    buffer_consume(&socket->unparsed, count);
    return (ssize_t)count;
}

static ssize_t on_send(wslay_event_context_ptr frames, const uint8_t *bytes, size_t size, int flags, void *context)
{
    (void)frames;
    (void)flags;
    struct websocket *socket = context;
    socket->lacks_memory |= buffer_append(&socket->unsent, bytes, size) < 0;
    return (ssize_t)size;
}

static int on_mask(wslay_event_context_ptr frames, uint8_t *out, size_t size, void *context)
{
    (void)frames;
    (void)context;
    random_fill(out, size);
    return 0;
}

static void on_message(wslay_event_context_ptr frames, const struct wslay_event_on_msg_recv_arg *message, void *context)
{
    (void)frames;
    struct websocket *socket = context;
    struct reader payload = reader_of(message->msg, message->msg_length);
    if (message->opcode == WSLAY_CONNECTION_CLOSE && reader_skip(&payload, sizeof message->status_code))
        (void)snprintf(socket->close_reason, sizeof socket->close_reason, "%.*s", (int)payload.left, payload.next);
    if (wslay_is_ctrl_frame(message->opcode))
        return;

    uint32_t size = htole32((uint32_t)payload.left);
    socket->lacks_memory |= buffer_append(&socket->messages, &size, sizeof size) < 0 ||
                            buffer_append(&socket->messages, payload.next, payload.left) < 0;
}

static int bytes_send(struct websocket *socket, struct error *err)
{
    while (socket->unsent.size > 0) {
        size_t count = 0;
        CURLcode code = curl_easy_send(socket->handle, socket->unsent.data, socket->unsent.size, &count);
        if (code == CURLE_AGAIN)
            break;
        if (code != CURLE_OK)
            return client_explain(socket->client, CURLE_SEND_ERROR, err);
        buffer_consume(&socket->unsent, count);
    }
    return 0;
}

/* -EAGAIN if there are none. */
static int bytes_receive(struct websocket *socket, struct error *err)
{
    uint8_t *room = buffer_reserve(&socket->unparsed, RECEIVE_BYTES);
    if (!room)
        return error_no_memory(err);
    size_t count = 0;
    CURLcode code = curl_easy_recv(socket->handle, room, RECEIVE_BYTES, &count);
    if (code == CURLE_AGAIN)
        return -EAGAIN;
    if (code != CURLE_OK || count == 0)
        return client_explain(socket->client, CURLE_RECV_ERROR, err);
    buffer_commit(&socket->unparsed, count);
    return 0;
}

static int socket_connect(struct websocket *socket, struct error *err)
{
    CURL *handle = socket->handle = client_handle(socket->client, "/");
    if (!handle)
        return error_no_memory(err);
    curl_easy_setopt(handle, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(handle, CURLOPT_HTTPPROXYTUNNEL, 1L);
    CURLcode code = curl_easy_perform(handle);
    if (code == CURLE_OK)
        code = curl_easy_getinfo(handle, CURLINFO_ACTIVESOCKET, &socket->fd);
    return code == CURLE_OK ? 0 : client_explain(socket->client, code, err);
}

static int socket_await(const struct websocket *socket, struct deadline deadline, struct error *err)
{
    struct pollfd waits[] = { websocket_pollfd(socket, true),
                              { .fd = socket->client->interrupt_fd, .events = POLLIN } };
    if (poll(waits, ARRAY_SIZE(waits), deadline_left_ms(deadline)) == 0)
        return client_explain(socket->client, CURLE_OPERATION_TIMEDOUT, err);
    return waits[1].revents ? error_set(err, -EINTR, "interrupted") : 0;
}

static int socket_upgrade(struct websocket *socket, const char *path, struct error *err)
{
    CLEANUP(handshake_clear) struct handshake handshake = { 0 };
    struct deadline deadline = deadline_in(HANDSHAKE_TIMEOUT_MS);
    int r = handshake_begin(&handshake, socket->client->url, socket->client->key, path, &socket->unsent, err);

    while (r == 0 && !handshake.is_complete) {
        r = bytes_send(socket, err);
        if (r == 0)
            r = bytes_receive(socket, err);
        if (r == -EAGAIN)
            r = socket_await(socket, deadline, err);
        else if (r == 0)
            r = handshake_take(&handshake, &socket->unparsed, err);
    }
    socket->client->was_reached |= handshake.is_complete;
    return r;
}

int websocket_open(struct client *client, const char *path, struct websocket **out, struct error *err)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = on_receive,
        .send_callback = on_send,
        .genmask_callback = on_mask,
        .on_msg_recv_callback = on_message,
    };
    CLEANUP(websocket_freep) struct websocket *socket = calloc(1, sizeof *socket);
    if (!socket)
        return error_no_memory(err);
    socket->client = client;

    int r = socket_connect(socket, err);
    if (r == 0)
        r = socket_upgrade(socket, path, err);
    if (r < 0)
        return r;
    if (wslay_event_context_client_init(&socket->frames, &callbacks, socket) != 0)
        return error_no_memory(err);
    wslay_event_config_set_max_recv_msg_length(socket->frames, WEBSOCKET_MESSAGE_MAX_BYTES);
    *out = TAKE(socket);
    return 0;
}

void websocket_freep(struct websocket **socket)
{
    struct websocket *self = TAKE(*socket);
    if (!self)
        return;
    if (self->frames) {
        (void)wslay_event_queue_close(self->frames, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
        (void)websocket_flush(self, &(struct error){ 0 });
        wslay_event_context_free(self->frames);
    }
    curl_easy_cleanup(self->handle);
    buffer_clear(&self->unsent);
    buffer_clear(&self->unparsed);
    buffer_clear(&self->messages);
    free(self);
}

int websocket_send(struct websocket *socket, bool is_text, struct span message, struct error *err)
{
    struct wslay_event_msg frame = { is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME, message.data, message.size };
    /* After the server's Close nothing more can be sent, and websocket_receive() will tell why. */
    if (wslay_event_queue_msg(socket->frames, &frame) == WSLAY_ERR_NOMEM)
        return error_no_memory(err);
    return websocket_flush(socket, err);
}

int websocket_flush(struct websocket *socket, struct error *err)
{
    if (wslay_event_send(socket->frames) != 0 || socket->lacks_memory)
        return error_no_memory(err);
    /* What the server sent before it went must still be read. websocket_receive() then meets the break. */
    if (bytes_send(socket, &(struct error){ 0 }) < 0)
        buffer_clear(&socket->unsent);
    return 0;
}

size_t websocket_unsent_bytes(const struct websocket *socket)
{
    return socket->unsent.size;
}

static int close_explain(struct websocket *socket, struct error *err)
{
    if (!wslay_event_get_close_received(socket->frames))
        return error_set(err, -EPROTO, "the server broke the WebSocket protocol");
    uint16_t code = wslay_event_get_status_code_received(socket->frames);
    if (code == WSLAY_CODE_NORMAL_CLOSURE)
        return error_set(err, -ESHUTDOWN, "the server closed the connection");
    return error_refuse(err, ERROR_UNAVAILABLE, "the server closed the connection: %s (code %u)", socket->close_reason,
                        code);
}

int websocket_receive(struct websocket *socket, struct span *out, struct error *err)
{
    buffer_consume(&socket->messages, socket->handed_out);
    socket->handed_out = 0;

    while (socket->messages.size == 0) {
        if (!wslay_event_want_read(socket->frames))
            return close_explain(socket, err);
        int r = socket->unparsed.size > 0 ? 0 : bytes_receive(socket, err);
        if (r < 0)
            return r;
        socket->lacks_memory |= wslay_event_recv(socket->frames) == WSLAY_ERR_NOMEM;
        /* A ping is owed its answer. */
        r = websocket_flush(socket, err);
        if (r < 0)
            return r;
    }

    struct reader queue = reader_of(socket->messages.data, socket->messages.size);
    uint32_t size = 0;
    if (!reader_u32(&queue, &size) || !reader_span(&queue, size, out))
        return error_no_memory(err);
    socket->handed_out = socket->messages.size - queue.left;
    return 0;
}

struct pollfd websocket_pollfd(const struct websocket *socket, bool wants_messages)
{
    short events = (short)((wants_messages ? POLLIN : 0) | (socket->unsent.size > 0 ? POLLOUT : 0));
    return (struct pollfd){ .fd = events ? socket->fd : -1, .events = events };
}

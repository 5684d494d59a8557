#include "services/api/http/websocket.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <string.h>
#include <sys/param.h>

#define CLOSE_REASON_MAX_BYTES 123

struct websocket {
    wslay_event_context_ptr wslay;
    struct buffer *out;
    websocket_take_fn *take;
    void *context;

    struct reader input;
    bool is_text;    /* The message that is arriving. */
    bool is_control; /* The frame that is arriving, which may lie within a message. */
    int failure;
};

static ssize_t on_want_input(wslay_event_context_ptr wslay, uint8_t *bytes, size_t size, int flags, void *context)
{
    struct websocket *socket = context;
    struct span part = { 0 };
    (void)flags;
    if (socket->input.left == 0) {
        wslay_event_set_error(wslay, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    reader_span(&socket->input, MIN(size, socket->input.left), &part);
    memcpy(bytes, part.data, part.size);
    return (ssize_t)part.size;
}

static ssize_t on_output(wslay_event_context_ptr wslay, const uint8_t *bytes, size_t size, int flags, void *context)
{
    struct websocket *socket = context;
    (void)flags;
    if (buffer_append(socket->out, bytes, size) < 0) {
        wslay_event_set_error(wslay, WSLAY_ERR_CALLBACK_FAILURE);
        return -1;
    }
    return (ssize_t)size;
}

static void deliver(struct websocket *socket, struct span bytes, bool is_end)
{
    if (socket->is_control || socket->failure < 0 || !websocket_is_open(socket))
        return;
    socket->failure = socket->take(socket->context, (struct websocket_part){ bytes, socket->is_text, is_end });
}

static void on_frame_start(wslay_event_context_ptr wslay, const struct wslay_event_on_frame_recv_start_arg *frame,
                           void *context)
{
    struct websocket *socket = context;
    (void)wslay;
    socket->is_control = frame->opcode >= WSLAY_CONNECTION_CLOSE;
    if (frame->opcode == WSLAY_TEXT_FRAME || frame->opcode == WSLAY_BINARY_FRAME)
        socket->is_text = frame->opcode == WSLAY_TEXT_FRAME;
}

static void on_frame_chunk(wslay_event_context_ptr wslay, const struct wslay_event_on_frame_recv_chunk_arg *chunk,
                           void *context)
{
    (void)wslay;
    if (chunk->data_length > 0)
        deliver(context, (struct span){ chunk->data, chunk->data_length }, false);
}

static void on_message_end(wslay_event_context_ptr wslay, const struct wslay_event_on_msg_recv_arg *message,
                           void *context)
{
    (void)wslay;
    (void)message;
    deliver(context, (struct span){ 0 }, true);
}

struct websocket *websocket_new(struct buffer *out, websocket_take_fn *take, void *context)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = on_want_input,
        .send_callback = on_output,
        .on_frame_recv_start_callback = on_frame_start,
        .on_frame_recv_chunk_callback = on_frame_chunk,
        .on_msg_recv_callback = on_message_end,
    };

    CLEANUP(websocket_freep) struct websocket *socket = malloc(sizeof(*socket));
    if (!socket)
        return NULL;
    *socket = (struct websocket){ .out = out, .take = take, .context = context };
    if (wslay_event_context_server_init(&socket->wslay, &callbacks, socket) != 0)
        return NULL;

    /* wslay would allocate for each fragment. With nothing kept here, the size of a message is the taker's concern. */
    wslay_event_config_set_no_buffering(socket->wslay, 1);
    wslay_event_config_set_max_recv_msg_length(socket->wslay, INT64_MAX);
    return TAKE(socket);
}

void websocket_freep(struct websocket **socket)
{
    if (*socket)
        wslay_event_context_free((*socket)->wslay);
    free(TAKE(*socket));
}

static int flush(struct websocket *socket)
{
    return wslay_event_send(socket->wslay) == 0 ? 0 : -ENOMEM;
}

int websocket_feed(void *context, struct span bytes)
{
    struct websocket *socket = context;
    socket->input = reader_of(bytes.data, bytes.size);
    /* A bad frame makes this fail, with the Close that tells the client already queued. */
    if (wslay_event_recv(socket->wslay) != 0)
        wslay_event_shutdown_read(socket->wslay);
    return socket->failure < 0 ? socket->failure : flush(socket);
}

static int send_message(struct websocket *socket, enum wslay_opcode opcode, struct span bytes)
{
    struct wslay_event_msg message = { .opcode = opcode, .msg = bytes.data, .msg_length = bytes.size };
    if (wslay_event_queue_msg(socket->wslay, &message) == WSLAY_ERR_NOMEM)
        return -ENOMEM;
    return flush(socket);
}

int websocket_send_text(struct websocket *socket, struct span text)
{
    return send_message(socket, WSLAY_TEXT_FRAME, text);
}

int websocket_send_binary(struct websocket *socket, struct span bytes)
{
    return send_message(socket, WSLAY_BINARY_FRAME, bytes);
}

void websocket_close(struct websocket *socket, enum wslay_status_code code, const char *reason)
{
    char text[CLOSE_REASON_MAX_BYTES + 1];
    text_escape(reason, strlen(reason), text, sizeof(text));
    (void)wslay_event_queue_close(socket->wslay, code, (const uint8_t *)text, strlen(text));
    (void)flush(socket);
}

bool websocket_is_open(const struct websocket *socket)
{
    return wslay_event_get_read_enabled(socket->wslay) && !wslay_event_get_close_sent(socket->wslay);
}

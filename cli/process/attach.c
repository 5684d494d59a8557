#include "cli/process/attach.h"

#include "cli/client/call.h"
#include "cli/client/field.h"
#include "cli/client/websocket.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/random.h"

#include <inttypes.h>

#define READ_BYTES ((size_t)16 * 1024)
#define UNACCEPTED_MAX_BYTES ((size_t)256 * 1024)
#define END_OF_FILE_KEY "\004"

struct attachment {
    struct client *client;
    struct remote *remote;
    struct retry retry;
    struct websocket *socket;
    bool is_started; /* On this socket. Input is refused before that. */

    /* Input is kept until it is accepted. A message's `seq` is the offset of its end, and the guest skips what it
     * already has of the input called `input_id`. */
    uint64_t input_id;
    uint64_t accepted_offset;
    struct buffer unaccepted;
    size_t sent_bytes; /* Of `unaccepted`, on this socket. */
    bool input_has_ended;
};

/* Takes the message, which may be NULL for want of memory. */
static int message_send(struct attachment *self, json_t *message, struct error *err)
{
    CLEANUP(freep) char *text = json_dumps(message, JSON_COMPACT);
    json_decref(message);
    if (!text)
        return error_no_memory(err);
    return websocket_send(self->socket, true, (struct span){ (const uint8_t *)text, strlen(text) }, err);
}

static int size_send(struct attachment *self, struct error *err)
{
    if (!self->is_started || !self->remote->was_resized)
        return 0;
    self->remote->was_resized = false;
    json_t *message = terminal_size();
    json_object_set_new(message, "type", json_string("resize"));
    return message_send(self, message, err);
}

static int input_send(struct attachment *self, struct error *err)
{
    if (!self->is_started || self->sent_bytes == self->unaccepted.size)
        return 0;
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (base64_encode(self->unaccepted.data + self->sent_bytes, self->unaccepted.size - self->sent_bytes, &text) < 0)
        return error_no_memory(err);
    self->sent_bytes = self->unaccepted.size;
    json_int_t end = (json_int_t)self->accepted_offset + (json_int_t)self->sent_bytes;
    return message_send(self, json_pack("{sssIss}", "type", "input", "seq", end, "data_base64", text.data), err);
}

static void input_accept(struct attachment *self, uint64_t end)
{
    if (end <= self->accepted_offset || end - self->accepted_offset > self->sent_bytes)
        return;
    size_t count = end - self->accepted_offset;
    buffer_consume(&self->unaccepted, count);
    self->sent_bytes -= count;
    self->accepted_offset = end;
}

static int input_read(struct attachment *self, struct error *err)
{
    uint8_t bytes[READ_BYTES];
    ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
    if (count < 0 && (errno == EINTR || errno == EAGAIN))
        return 0;

    /* A terminal has no end of file but the key for it. */
    self->input_has_ended = count <= 0;
    int r = count > 0 ? buffer_append(&self->unaccepted, bytes, (size_t)count)
                      : buffer_append(&self->unaccepted, END_OF_FILE_KEY, 1);
    return r < 0 ? error_no_memory(err) : 0;
}

static int message_take(struct attachment *self, struct span text, struct error *err)
{
    json_auto_t *event = json_loadb((const char *)text.data, text.size, 0, NULL);
    if (!event)
        return error_set(err, -EPROTO, "the server sent a message that is not JSON");
    /* A process that is ending refuses these, and its output and exit are still to come. */
    if (field_is(event, "code", "input_not_supported") || field_is(event, "code", "resize_not_supported"))
        return 0;
    if (field_is(event, "type", "input_accepted"))
        input_accept(self, field_number(event, "seq"));
    if (field_is(event, "type", "process_started")) {
        self->is_started = true;
        self->retry = (struct retry){ 0 };
        self->remote->was_resized = true;
    }
    return remote_take_event(self->remote, event, field_number(event, "id"), err);
}

/* Handles whatever is ready, with at most one message so that a flood of output cannot starve the keyboard. */
static int socket_step(struct attachment *self, struct error *err)
{
    struct span message = { 0 };
    int r = websocket_receive(self->socket, &message, err);
    bool is_idle = r == -EAGAIN;
    if (r == -ESHUTDOWN)
        return client_explain(self->client, CURLE_PARTIAL_FILE, err);
    if (r == 0)
        r = message_take(self, message, err);
    if ((r < 0 && !is_idle) || self->remote->has_ended)
        return r;

    r = size_send(self, err);
    if (r == 0)
        r = input_send(self, err);
    if (r < 0)
        return r;
    bool wants_input = !self->input_has_ended && self->unaccepted.size < UNACCEPTED_MAX_BYTES;
    struct pollfd waits[] = { { .fd = signals_fd(), .events = POLLIN },
                              { .fd = wants_input ? STDIN_FILENO : -1, .events = POLLIN },
                              websocket_pollfd(self->socket, true) };
    if (poll(waits, ARRAY_SIZE(waits), is_idle ? -1 : 0) < 0 && errno != EINTR)
        return error_errno(err, -errno, "cannot wait for the terminal");
    if (waits[0].revents)
        return remote_relay_signals(self->remote, err);
    r = waits[1].revents ? input_read(self, err) : 0;
    return r < 0 ? r : websocket_flush(self->socket, err);
}

static int socket_follow(struct attachment *self, struct error *err)
{
    char resume[48] = "";
    if (self->remote->last_event_id)
        (void)snprintf(resume, sizeof resume, "&last_event_id=%" PRIu64, self->remote->last_event_id);
    struct api_path path;
    api_path_format(&path, "/v1/sessions/%s/attach?input_id=%016" PRIx64 "&input_offset=%" PRIu64 "%s",
                    self->remote->id.text, self->input_id, self->accepted_offset, resume);

    int r = websocket_open(self->client, path.text, &self->socket, err);
    while (r == 0 && !self->remote->has_ended)
        r = socket_step(self, err);

    websocket_freep(&self->socket);
    self->is_started = false;
    self->sent_bytes = 0;
    return r;
}

int attach_terminal(struct client *client, struct remote *remote, struct error *err)
{
    struct attachment self = { .client = client, .remote = remote, .input_id = random_u64() };
    remote->has_terminal = true;
    signals_catch_resize();
    client->interrupt_fd = signals_fd();

    int r = terminal_make_raw(err);
    while (r == 0 && !remote->has_ended) {
        r = socket_follow(&self, err);
        if (r == -EINTR || (r < 0 && client_retries(client, &self.retry, err)))
            r = remote_relay_signals(remote, err);
    }

    terminal_restore();
    client->interrupt_fd = -1;
    buffer_clear(&self.unaccepted);
    return r;
}

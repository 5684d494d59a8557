/* A process's input: one piece, a stream of them, or its end. */
#include "services/api/core/input.h"
#include "lib/cleanup.h"
#include "services/api/core/ticket.h"
#include "services/api/e2b/envd/connect.h"
#include "services/api/e2b/envd/envd.h"
#include "services/api/e2b/envd/process.h"
#include "services/api/e2b/failure.h"
#include "services/api/http/json_text.h"
#include "services/api/json/field.h"

struct input {
    struct e2b_request *request;
    struct envd_process process;
    struct input_writer *writer; /* NULL until a process has been selected. */
    size_t held_bytes;           /* For the frames. */
    struct buffer frames;        /* Of a stream: what has come and is not yet a whole frame. */
};

static void input_clear(struct input *input)
{
    input_writer_freep(&input->writer);
    buffer_clear(&input->frames);
}

static int select_process(struct input *input, const json_t *message, struct error *err)
{
    int r = envd_process_find(input->request, message, false, &input->process, err);
    return r < 0 ? r : input_writer_new(&input->request->guest, input->process.stream.text, &input->writer, err);
}

/* Queues the message's `input`. */
static int put(struct input *input, const json_t *message, struct error *err)
{
    json_t *piece = NULL;
    CLEANUP(buffer_clear) struct buffer bytes = { 0 };
    bool has_terminal = input->process.has_terminal;
    if (field_object(message, "input", &piece, err) < 0 ||
        field_base64(piece, has_terminal ? "input.pty" : "input.stdin", CONNECT_MESSAGE_MAX_BYTES, &bytes, err) < 0)
        return error_kind_code(err->kind);
    if (field_get(piece, has_terminal ? "stdin" : "pty"))
        return error_refuse(err, ERROR_INVALID,
                            has_terminal ? "the process has a terminal: send its input to the PTY"
                                         : "the process has no terminal: send its input to stdin");
    return input_writer_put(input->writer, (struct span){ bytes.data, bytes.size }, err);
}

static int flush(struct input *input, struct error *err)
{
    int r = input_writer_flush(input->writer, err);
    if (r == -EEXIST)
        return error_refuse(err, ERROR_PRECONDITION,
                            "the process takes no input: its stdin is not enabled, or is closed");
    return r;
}

int envd_input_send(struct e2b_request *request, struct error *err)
{
    CLEANUP(input_clear) struct input input = { .request = request };
    int r = select_process(&input, request->body, err);
    if (r == 0)
        r = put(&input, request->body, err);
    if (r == 0)
        r = flush(&input, err);
    return r < 0 ? r : connect_reply_empty(request->http, err);
}

int envd_input_close(struct e2b_request *request, struct error *err)
{
    CLEANUP(input_clear) struct input input = { .request = request };
    int r = select_process(&input, request->body, err);
    if (r < 0)
        return r;
    if (input.process.has_terminal)
        return error_refuse(err, ERROR_INVALID, "a terminal's input cannot be closed: send Ctrl-D");
    input_writer_close(input.writer);
    r = input_writer_flush(input.writer, err);
    /* It was closed already. */
    return r < 0 && r != -EEXIST ? r : connect_reply_empty(request->http, err);
}

static int take_message(struct input *input, const json_t *message, struct error *err)
{
    json_t *start = field_get(message, "start"), *data = field_get(message, "data");
    if (start ? input->writer != NULL : data && !input->writer)
        return error_refuse(err, ERROR_INVALID, "a stream of input has one `start`, before any `data`");
    if (start)
        return select_process(input, start, err);
    return data ? put(input, data, err) : 0;
}

/* Gives back the memory of the frames that have been taken. */
static int shrink(struct input *input, struct error *err)
{
    struct buffer rest = { 0 };
    if (buffer_append(&rest, input->frames.data, input->frames.size) < 0)
        return error_no_memory(err);
    buffer_clear(&input->frames);
    input->frames = rest;
    return ticket_hold(&input->held_bytes, json_text_weight((struct span){ rest.data, rest.size }), err);
}

static int take_frames(void *context, struct span bytes, struct error *err)
{
    struct input *input = context;
    int r = ticket_hold(&input->held_bytes, input->held_bytes + json_text_weight(bytes), err);
    if (r < 0)
        return r;
    if (buffer_append(&input->frames, bytes.data, bytes.size) < 0)
        return error_no_memory(err);

    struct reader frames = reader_of(input->frames.data, input->frames.size);
    while (r == 0) {
        CLEANUP(json_decrefp) json_t *message = NULL;
        r = connect_frame_read(&frames, &message, err);
        if (r == 0)
            r = take_message(input, message, err);
    }
    bool took_any = frames.left < input->frames.size;
    buffer_consume(&input->frames, input->frames.size - frames.left);
    if (r == -EAGAIN)
        r = input->writer ? flush(input, err) : 0;
    if (r == 0 && took_any)
        r = shrink(input, err);
    return e2b_failure_explain(err, r);
}

static int finish_frames(void *context, struct error *err)
{
    struct input *input = context;
    if (input->frames.size > 0)
        return error_refuse(err, ERROR_INVALID, "the stream ends in the middle of a frame");
    if (connect_append(&input->frames, json_object()) < 0 || connect_append_end(&input->frames, NULL) < 0)
        return error_no_memory(err);
    return http_reply(input->request->http, 200, CONNECT_STREAM_TYPE, input->frames.data, input->frames.size, err);
}

static void end_stream(void *input)
{
    input_clear(input);
}

int envd_input_stream(struct e2b_request *request, struct error *err)
{
    static const struct http_receiver receiver = { take_frames, finish_frames, .is_patient = true };

    struct input *input = arena_alloc(&request->arena, 1, sizeof(*input));
    if (!input)
        return error_no_memory(err);
    input->request = request;
    http_defer(request->http, end_stream, input);
    http_receive(request->http, &receiver, input);
    return 0;
}

#include "services/api/native/sessions/steering.h"

#include "lib/cleanup.h"
#include "lib/random.h"
#include "services/api/native/sessions/answer.h"

#include <string.h>

/* Up to here frames are still read, so that a signal gets past input that the process does not take. */
#define QUEUED_MAX_BYTES ((size_t)1024 * 1024)
#define OWED_MAX 4096

struct owed_answer {
    uint64_t seq;
    uint64_t put_bytes; /* It is due once the guest has taken this many. */
    bool is_close;
};

int steering_open_input(struct steering *steering, uint64_t input_id, uint64_t offset, struct error *err)
{
    int r = input_writer_new(&steering->attachment->guest, steering->attachment->session->id, &steering->writer, err);
    if (r == 0)
        input_writer_resume(steering->writer, input_id, offset);
    return r;
}

void steering_clear(struct steering *steering)
{
    input_writer_freep(&steering->writer);
    buffer_clear(&steering->owed);
    steering->is_writing = false;
}

bool steering_has_room(const struct steering *steering)
{
    return !steering->writer || (input_writer_queued(steering->writer) < QUEUED_MAX_BYTES &&
                                 steering->owed.size < OWED_MAX * sizeof(struct owed_answer));
}

static int ask(struct steering *steering, const Guest__Request *request, struct guest_answer *out, struct error *err)
{
    return guest_ask(&steering->attachment->guest, request, NO_DATA, deadline_in(GUEST_CALL_MS), out, err);
}

static bool has_exited(struct steering *steering)
{
    Guest__StreamRef ref = GUEST__STREAM_REF__INIT;
    ref.stream = steering->attachment->session->id;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_GET_PROCESS;
    request.get_process = &ref;

    struct error err = { 0 };
    CLEANUP(guest_answer_clear) struct guest_answer answer = { 0 };
    return ask(steering, &request, &answer, &err) == 0 && answer.reply->result_case == GUEST__REPLY__RESULT_PROCESS &&
           answer.reply->process->exit;
}

static int refuse_input(struct steering *steering)
{
    /* Input that crosses the exit is nobody's fault, and the client is about to hear of the exit. */
    if (steering->attachment->session->command && has_exited(steering))
        return 0;
    return answer_refusal(steering->socket, "input_not_supported", ERROR_CONFLICT,
                          "this session takes no input: it was not made with stdin or pty, or its input is closed");
}

static int answer_taken(struct steering *steering)
{
    uint64_t taken_bytes = steering->put_bytes - input_writer_queued(steering->writer);
    while (steering->owed.size > 0) {
        struct owed_answer owed;
        memcpy(&owed, steering->owed.data, sizeof(owed));
        if (owed.put_bytes > taken_bytes || (owed.is_close && steering->is_writing))
            break;
        buffer_consume(&steering->owed, sizeof(owed));
        int r = answer_accepted(steering->socket, owed.is_close ? "control_accepted" : "input_accepted", owed.seq);
        if (r < 0)
            return r;
    }
    return 0;
}

static int write_queued(struct steering *steering)
{
    if (steering->owed.size == 0)
        return 0;

    struct error err = { 0 };
    int r = input_writer_step(steering->writer, &err);
    steering->is_writing = r == -EINPROGRESS;
    if (r == 0 || r == -EINPROGRESS)
        return answer_taken(steering);

    steering_clear(steering);
    return r == -EEXIST ? refuse_input(steering) : answer_error(steering->socket, "backend_stream_error", &err);
}

int steering_step(struct steering *steering, struct waitset *set)
{
    int r = write_queued(steering);
    if (steering->is_writing)
        waitset_add(set, input_writer_wakeup(steering->writer));
    return r;
}

int steering_settle(struct steering *steering, struct deadline until)
{
    int r = write_queued(steering);
    while (r == 0 && steering->is_writing && wakeup_wait(input_writer_wakeup(steering->writer), -1, until) == 0)
        r = write_queued(steering);
    return r;
}

static int queue_input(struct steering *steering, const struct client_frame *frame)
{
    struct error err = { 0 };
    bool is_close = frame->type == CLIENT_CLOSE_STDIN;
    if (!steering->writer && is_close)
        return answer_accepted(steering->socket, "control_accepted", frame->seq);
    if (!steering->writer || (steering->is_closing && !is_close))
        return refuse_input(steering);

    if (is_close) {
        steering->is_closing = true;
        input_writer_close(steering->writer);
    } else if (input_writer_put(steering->writer, (struct span){ frame->data.data, frame->data.size }, &err) < 0) {
        return -ENOMEM;
    }
    steering->put_bytes += frame->data.size;
    struct owed_answer owed = { .seq = frame->seq, .put_bytes = steering->put_bytes, .is_close = is_close };
    return buffer_append(&steering->owed, &owed, sizeof(owed));
}

/* Returns 1 if it was done, or came too late to matter. */
static int control(struct steering *steering, const Guest__Request *request)
{
    /* What was typed before it sets off first. */
    int r = write_queued(steering);
    if (r < 0)
        return r;

    struct error err = { 0 };
    r = ask(steering, request, NULL, &err);
    return r == 0 || r == -EEXIST ? 1 : answer_error(steering->socket, "backend_stream_error", &err);
}

static int send_signal(struct steering *steering, const struct client_frame *frame)
{
    if (!steering->attachment->session->command)
        return answer_refusal(steering->socket, "process_not_started", ERROR_CONFLICT, "this session has no process");

    Guest__Signal signal = GUEST__SIGNAL__INIT;
    signal.stream = steering->attachment->session->id;
    signal.signal = frame->signal;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.once = random_u64();
    request.call_case = GUEST__REQUEST__CALL_SIGNAL;
    request.signal = &signal;
    int r = control(steering, &request);
    return r > 0 ? answer_accepted(steering->socket, "control_accepted", frame->seq) : r;
}

static int resize(struct steering *steering, const struct client_frame *frame)
{
    const Bus__Session *session = steering->attachment->session;
    if (!session->command || !session->command->pty)
        return answer_refusal(steering->socket, "resize_not_supported", ERROR_CONFLICT, "this session has no terminal");

    Guest__TerminalSize size = GUEST__TERMINAL_SIZE__INIT;
    size.cols = frame->cols;
    size.rows = frame->rows;
    Guest__Resize change = GUEST__RESIZE__INIT;
    change.stream = session->id;
    change.size = &size;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_RESIZE;
    request.resize = &change;
    int r = control(steering, &request);
    return r > 0 ? 0 : r;
}

int steering_apply(struct steering *steering, const struct client_frame *frame)
{
    switch (frame->type) {
    case CLIENT_INPUT:
    case CLIENT_CLOSE_STDIN:
        return queue_input(steering, frame);
    case CLIENT_SIGNAL:
        return send_signal(steering, frame);
    case CLIENT_RESIZE:
        return resize(steering, frame);
    default:
        return answer_accepted(steering->socket, "control_accepted", frame->seq);
    }
}

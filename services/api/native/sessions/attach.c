/* A session's WebSocket: admits the client, then moves events and frames in one loop that always has a read of the
 * guest outstanding. */
#include "lib/guest_link.h"
#include "lib/random.h"
#include "services/api/core/ticket.h"
#include "services/api/http/handshake.h"
#include "services/api/http/peer.h"
#include "services/api/http/sse.h"
#include "services/api/json/value.h"
#include "services/api/native/sessions/answer.h"
#include "services/api/native/sessions/seat.h"
#include "services/api/native/sessions/sessions.h"
#include "services/api/native/sessions/steering.h"
#include "services/api/native/sessions/watch.h"

#include <stdatomic.h>
#include <string.h>

/* What a client gets before it has shown a credential. */
#define STRANGERS_MAX 64
#define STRANGER_MS 5000
#define STRANGER_MAX_BYTES 4096

/* A larger one counts against the tenant's share of memory. */
#define SMALL_FRAME_BYTES ((size_t)64 * 1024)

/* Events stop at the first bound. Frames are read on until the second, so Ctrl-C gets through a flood of output. */
#define BACKLOG_EVENTS_BYTES GUEST_CHUNK_BYTES
#define BACKLOG_FRAMES_BYTES (8 * GUEST_CHUNK_BYTES)

/* How long queued input may hold up the end of the socket. */
#define SETTLE_MS 5000

static atomic_uint strangers;

struct attach {
    struct core *core;
    struct session_id id;
    int64_t last_event_id;
    uint64_t input_offset;
    struct seat seat;

    struct attachment attachment;
    struct feed *process; /* One of these two is set once the client is admitted. */
    struct watch_feed *watch;

    struct peer peer;
    struct websocket *socket;
    struct buffer message;
    size_t held_bytes; /* For a large message. */
    bool is_stranger;
    struct steering steering;
};

static bool is_admitted(const struct attach *attach)
{
    return attach->process || attach->watch;
}

/* Checks the credential and opens the events, which starts a process that is still pending. */
static int admit(struct attach *attach, const char *credential, struct error *err)
{
    int r = attachment_open(attach->core, attach->id, credential, &attach->attachment, err);
    if (r < 0)
        return r;

    const Bus__Session *session = attach->attachment.session;
    if (session->kind == BUS__SESSION__KIND__PORT)
        return error_refuse(err, ERROR_INVALID, "a port session is reached at /proxy");
    if (session->kind == BUS__SESSION__KIND__FILE_WATCH)
        return watch_feed_open(&attach->attachment, attach->last_event_id, &attach->watch, err);
    struct feed_options options = {
        .process_id = session->id,
        .session = session,
        .last_event_id = attach->last_event_id,
        .reader_id = attach->seat.input_id,
    };
    return feed_open(&attach->attachment.guest, &options, &attach->process, err);
}

static const char *admission_code(const struct attach *attach, const struct error *err)
{
    const Bus__Session *session = attach->attachment.session;
    if (session && session->kind == BUS__SESSION__KIND__PORT)
        return "unsupported_session_kind";
    if (err->kind == ERROR_CONFLICT)
        return "session_not_ready";
    if (session)
        return "backend_stream_error";

    switch (err->kind) {
    case ERROR_INVALID:
        return "invalid_token";
    case ERROR_UNAUTHORIZED:
        return "unauthenticated";
    case ERROR_FORBIDDEN:
        return "forbidden";
    case ERROR_NOT_FOUND:
        return "session_not_found";
    case ERROR_UNAVAILABLE:
    case ERROR_TIMEOUT:
        return "route_resolution_failed";
    default:
        return "internal";
    }
}

/* Until the client is admitted, every error ends the socket. */
static int refuse_frame(struct attach *attach, const char *code, const struct error *err)
{
    int r = answer_error(attach->socket, code, err);
    if (!is_admitted(attach))
        websocket_close(attach->socket, WSLAY_CODE_POLICY_VIOLATION, code);
    return r;
}

static int turn_away(struct attach *attach, const char *code, enum error_kind kind, const char *message)
{
    int r = answer_refusal(attach->socket, code, kind, message);
    websocket_close(attach->socket, WSLAY_CODE_POLICY_VIOLATION, code);
    return r;
}

static void stop_being_stranger(struct attach *attach)
{
    if (attach->is_stranger)
        strangers--;
    attach->is_stranger = false;
}

static int emit_event(void *context, int64_t id, const char *type, json_t *event)
{
    struct attach *attach = context;
    json_auto_t *frame = event;
    /* The last input is answered before the exit that it caused. */
    int r = strcmp(type, "process_exited") == 0 ? steering_settle(&attach->steering, deadline_in(SETTLE_MS)) : 0;
    if (r >= 0 && id != SSE_NO_ID)
        r = json_object_set_new(frame, "id", json_integer(id));
    if (r >= 0 && strcmp(type, "error") == 0)
        r = json_object_set_new(frame, "code", json_string("backend_stream_error"));
    return r < 0 ? -ENOMEM : answer_event(attach->socket, TAKE(frame));
}

static int step_events(struct attach *attach)
{
    int r = attach->process ? feed_step(attach->process, emit_event, attach)
                            : watch_feed_step(attach->watch, emit_event, attach);
    if (r == 0)
        websocket_close(attach->socket, WSLAY_CODE_NORMAL_CLOSURE, "");
    return r;
}

/* Seats an admitted client, and sends `attached` before any frame of its is answered. */
static int begin(struct attach *attach)
{
    const Guest__Command *command = attach->attachment.session->command;
    stop_being_stranger(attach);
    if (command && (command->open_stdin || command->pty)) {
        if (!seat_take(&attach->seat))
            return turn_away(attach, "session_already_attached", ERROR_RATE, "another socket writes to this session");
        struct error err = { 0 };
        int r = steering_open_input(&attach->steering, attach->seat.input_id, attach->input_offset, &err);
        if (r < 0)
            return r;
    }
    int r = step_events(attach);
    return r > 0 || r == -EINPROGRESS ? 0 : r;
}

static int take_first_frame(struct attach *attach, const struct client_frame *frame)
{
    if (frame->type != CLIENT_ATTACH)
        return turn_away(attach, "attach_required", ERROR_UNAUTHORIZED, "the first frame must be `attach`");

    struct error err = { 0 };
    if (admit(attach, frame->token, &err) < 0)
        return refuse_frame(attach, admission_code(attach, &err), &err);
    return begin(attach);
}

static int take_close(struct attach *attach)
{
    int r = steering_settle(&attach->steering, deadline_in(SETTLE_MS));
    seat_leave(&attach->seat);
    if (r >= 0)
        r = feed_emit_closed("client_closed", emit_event, attach);
    websocket_close(attach->socket, WSLAY_CODE_NORMAL_CLOSURE, "");
    return r;
}

static int take_message(struct attach *attach, bool is_text)
{
    struct error err = { 0 };
    CLEANUP(client_frame_clear) struct client_frame frame = { 0 };
    if (!is_text) {
        error_format(&err, ERROR_INVALID, 0, "frames must be JSON text");
        return refuse_frame(attach, "binary_client_frames_not_supported", &err);
    }
    if (client_frame_parse((struct span){ attach->message.data, attach->message.size }, &frame, &err) < 0)
        return refuse_frame(attach, frame.type == CLIENT_RESIZE ? "invalid_resize" : "attach_frame_invalid", &err);

    if (!is_admitted(attach))
        return take_first_frame(attach, &frame);
    if (frame.type == CLIENT_ATTACH)
        return answer_refusal(attach->socket, "already_attached", ERROR_CONFLICT, "this socket is attached already");
    if (frame.type == CLIENT_CLOSE)
        return take_close(attach);
    return steering_apply(&attach->steering, &frame);
}

static int take_part(void *context, struct websocket_part part)
{
    struct attach *attach = context;
    if (part.is_end) {
        int r = take_message(attach, part.is_text);
        buffer_clear(&attach->message);
        (void)ticket_hold(&attach->held_bytes, 0, NULL);
        return r;
    }

    size_t max_bytes = is_admitted(attach) ? CLIENT_FRAME_MAX_BYTES : STRANGER_MAX_BYTES;
    size_t size = attach->message.size + part.bytes.size;
    struct error err = { 0 };
    if (size > max_bytes)
        error_format(&err, ERROR_TOO_LARGE, 0, "this frame may have at most %zu bytes", max_bytes);
    else if (size <= SMALL_FRAME_BYTES || ticket_hold(&attach->held_bytes, 2 * size, &err) == 0)
        return buffer_append(&attach->message, part.bytes.data, part.bytes.size);

    int r = answer_error(attach->socket, "attach_frame_invalid", &err);
    websocket_close(attach->socket, WSLAY_CODE_MESSAGE_TOO_BIG, err.message);
    return r;
}

static bool is_live(const struct attach *attach)
{
    return websocket_is_open(attach->socket) && !attach->peer.has_ended;
}

static int wait_for_client(struct attach *attach, struct waitset *set)
{
    size_t backlog_max_bytes = is_admitted(attach) ? BACKLOG_FRAMES_BYTES : STRANGER_MAX_BYTES;
    bool has_room = steering_has_room(&attach->steering) && attach->peer.out.size < backlog_max_bytes;
    return peer_wait(&attach->peer, set, has_room ? websocket_feed : NULL, attach->socket);
}

static int await_first_frame(struct attach *attach)
{
    attach->is_stranger = true;
    if (strangers++ >= STRANGERS_MAX)
        return turn_away(attach, "too_many_unauthenticated_sockets", ERROR_RATE,
                         "too many sockets have yet to send their token: try again, or send it in a header");

    int r = 0;
    for (struct deadline until = deadline_in(STRANGER_MS); r == 0 && is_live(attach) && !is_admitted(attach);) {
        if (deadline_passed(until))
            return turn_away(attach, "attach_deadline_exceeded", ERROR_UNAUTHORIZED, "no `attach` frame came in time");
        struct waitset set = waitset_until(until);
        r = wait_for_client(attach, &set);
    }
    return r;
}

static int turn(struct attach *attach)
{
    struct waitset set = waitset_until(DEADLINE_NEVER);
    int r = 1;
    while (r > 0 && attach->peer.out.size < BACKLOG_EVENTS_BYTES)
        r = step_events(attach);
    if (r == -EINPROGRESS)
        waitset_add(&set, attach->process ? feed_wakeup(attach->process) : watch_feed_wakeup(attach->watch));
    else if (r <= 0)
        return r;

    r = steering_step(&attach->steering, &set);
    return r < 0 ? r : wait_for_client(attach, &set);
}

static void serve(void *context, int fd, struct span early)
{
    struct attach *attach = context;
    attach->peer = peer_of(fd, early);
    attach->seat.fd = fd;
    attach->socket = websocket_new(&attach->peer.out, take_part, attach);
    if (!attach->socket)
        return;
    attach->steering = (struct steering){ .socket = attach->socket, .attachment = &attach->attachment };

    int r = is_admitted(attach) ? begin(attach) : await_first_frame(attach);
    while (r == 0 && is_live(attach))
        r = turn(attach);

    /* The client's successor need not wait for this: what is still queued here was sent before it came. */
    seat_leave(&attach->seat);
    (void)steering_settle(&attach->steering, deadline_in(SETTLE_MS));
    steering_clear(&attach->steering);
    feed_freep(&attach->process);
    websocket_close(attach->socket, r == -ENOMEM ? WSLAY_CODE_INTERNAL_SERVER_ERROR : WSLAY_CODE_GOING_AWAY, "");
    peer_part(&attach->peer);
}

static void attach_clear(void *context)
{
    struct attach *attach = context;
    stop_being_stranger(attach);
    websocket_freep(&attach->socket);
    buffer_clear(&attach->message);
    feed_freep(&attach->process);
    watch_feed_freep(&attach->watch);
    attachment_clear(&attach->attachment);
}

static int parse_request(struct request *request, struct attach *attach, struct error *err)
{
    uint64_t queried_id = UINT64_MAX;
    attach->seat.input_id = random_u64();
    int r = request_refuse_query_token(request, err);
    if (r >= 0)
        r = request_session_id(request, "session_id", &attach->id, err);
    if (r >= 0)
        r = request_last_event_id(request, &attach->last_event_id, err);
    if (r >= 0)
        r = request_query_number(request, "last_event_id", INT64_MAX, &queried_id, err);
    if (r >= 0)
        r = request_query_id(request, "input_id", &attach->seat.input_id, err);
    if (r >= 0)
        r = request_query_number(request, "input_offset", INT64_MAX, &attach->input_offset, err);
    if (r < 0)
        return r;

    if (queried_id != UINT64_MAX)
        attach->last_event_id = (int64_t)queried_id;
    attach->core = request->core;
    attach->seat.session = attach->id;
    return handshake_check(request->http, err);
}

int handle_session_attach(struct request *request, struct error *err)
{
    struct attach *attach = arena_alloc(&request->arena, 1, sizeof(*attach));
    if (!attach)
        return error_no_memory(err);
    http_defer(request->http, attach_clear, attach);

    struct protocol_offer offer = protocol_offer_parse(http_header(request->http, HANDSHAKE_PROTOCOL_HEADER));
    const char *bearer = request_bearer(request);
    int r = parse_request(request, attach, err);
    if (r >= 0 && (bearer || offer.credential[0]))
        r = admit(attach, bearer ? bearer : offer.credential, err);
    if (r < 0)
        return r;
    return handshake_accept(request->http, offer.answer, serve, attach, err);
}

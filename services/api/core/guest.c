#include "services/api/core/guest.h"

#include "lib/cleanup.h"
#include "services/api/core/directory.h"
#include "services/api/core/guest_answer.h"
#include "services/api/core/relocation.h"
#include "services/api/core/ticket.h"
#include "services/api/core/worker.h"

#include <string.h>
#include <sys/param.h>

/* How long a worker may stay away under a stream or a transfer that has begun. */
#define STREAM_ABSENCE_MS 60000

#define RETRY_MIN_MS 20
#define RETRY_MAX_MS 500

/* The worker's own timeout says more than ours, so it gets the time to arrive. */
#define TIMEOUT_GRACE_MS 2000

/* What is told to a paused sandbox waits in the worker for this long. */
#define TELL_MS 5000

#define FRUITLESS_ANSWERS_MAX 2
#define FRUITLESS_PERIOD_MS 1000

struct guest_pending {
    struct guest_ref *guest;
    ProtobufCBinaryData message, data;
    Bus__ExecEvent *exec; /* For a Spawn. */
    bool is_use;
    bool may_have_arrived; /* An attempt was sent, and not refused for want of a worker. */
    bool has_sought_room;
    struct deadline deadline;

    struct bus_pending *attempt; /* NULL between attempts. */
    struct deadline retry_at;
    uint64_t retry_ms;
    struct deadline give_up_at; /* Set while the worker is away. */
};

static const char *method_of(const struct guest_ref *guest)
{
    return guest->view ? "view_call" : "guest";
}

static Bus__GuestRequest envelope_of(const struct guest_ref *guest, ProtobufCBinaryData message, uint32_t timeout_ms)
{
    Bus__GuestRequest envelope = BUS__GUEST_REQUEST__INIT;
    envelope.timeout_ms = timeout_ms;
    envelope.session_id = guest->session.text;
    envelope.view = guest->view;
    envelope.message = message;
    return envelope;
}

void guest_tell(const struct guest_ref *guest, const Guest__Request *request)
{
    ProtobufCBinaryData message;
    if (message_pack(&request->base, &message) < 0)
        return;
    Bus__GuestRequest envelope = envelope_of(guest, message, TELL_MS);
    /* What a revoked session leaves behind must be tidied too. */
    envelope.session_id = "";
    worker_tell(&guest->sandbox, method_of(guest), &envelope.base);
    free(message.data);
}

/* Returns -EINPROGRESS if there will be another attempt, and otherwise `code`. */
static int retry_later(struct guest_pending *pending, int code)
{
    if (pending->give_up_at.at_ms == 0) {
        pending->give_up_at = deadline_in(pending->guest->has_answered ? STREAM_ABSENCE_MS : BUS_ABSENCE_MS);
        pending->retry_ms = RETRY_MIN_MS;
    }
    if (deadline_passed(deadline_earlier(pending->give_up_at, pending->deadline)))
        return code;
    pending->retry_at = deadline_in(pending->retry_ms);
    pending->retry_ms = MIN(2 * pending->retry_ms, RETRY_MAX_MS);
    return -EINPROGRESS;
}

static int send_attempt(struct guest_pending *pending, struct error *err)
{
    const struct sandbox_ref *sandbox = &pending->guest->sandbox;
    Bus__Target target = sandbox_ref_target(sandbox);
    Bus__GuestRequest envelope =
        envelope_of(pending->guest, pending->message, (uint32_t)MAX(1, deadline_left_ms(pending->deadline)));
    envelope.target = &target;
    envelope.is_use = pending->is_use;
    envelope.data = pending->data;
    envelope.exec = pending->exec;

    int r = bus_send(sandbox->core->bus, subject_of_worker(sandbox->host, method_of(pending->guest)).text,
                     &envelope.base, &pending->attempt, err);
    if (r < 0)
        return err->kind == ERROR_UNAVAILABLE ? retry_later(pending, r) : r;
    return -EINPROGRESS;
}

/* The worker relays calls unread, so it is told beside a Spawn what to put in the audit log. */
static Bus__ExecEvent *exec_event_new(const Guest__Spawn *spawn)
{
    Bus__ExecEvent event = BUS__EXEC_EVENT__INIT;
    event.stream = spawn->stream;
    event.n_argv = spawn->command->n_argv;
    event.argv = spawn->command->argv;
    event.user = spawn->command->user;
    event.cwd = spawn->command->cwd;
    return message_copy(&event.base);
}

void guest_note_progress(struct guest_ref *guest, bool has_progress)
{
    guest->fruitless_count = has_progress ? 0 : guest->fruitless_count + 1;
}

int guest_pending_start(struct guest_ref *guest, const Guest__Request *request, struct span data,
                        struct deadline deadline, struct guest_pending **out, struct error *err)
{
    CLEANUP(guest_pending_freep) struct guest_pending *pending = malloc(sizeof(*pending));
    if (!pending)
        return error_no_memory(err);
    *pending = (struct guest_pending){ .guest = guest, .is_use = !guest->is_passive, .deadline = deadline };
    if (message_pack(&request->base, &pending->message) < 0)
        return error_no_memory(err);
    if (request->call_case == GUEST__REQUEST__CALL_SPAWN && !(pending->exec = exec_event_new(request->spawn)))
        return error_no_memory(err);
    if (data.size > 0) {
        pending->data = (ProtobufCBinaryData){ data.size, malloc(data.size) };
        if (!pending->data.data)
            return error_no_memory(err);
        memcpy(pending->data.data, data.data, data.size);
    }

    if (pending->is_use && !guest->has_answered && !guest->view)
        relocation_make_room(&guest->sandbox, false, deadline);
    uint64_t turn_ms = pending->exec ? ticket_book_command() : 0;
    pending->deadline.at_ms += turn_ms;
    pending->retry_at = deadline_in(turn_ms);
    if (guest->fruitless_count > FRUITLESS_ANSWERS_MAX)
        pending->retry_at.at_ms = MAX(pending->retry_at.at_ms, guest->next_call_at.at_ms);
    guest->next_call_at = (struct deadline){ pending->retry_at.at_ms + FRUITLESS_PERIOD_MS };
    int r = !deadline_passed(pending->retry_at) ? -EINPROGRESS : send_attempt(pending, err);
    if (r != -EINPROGRESS)
        return r;
    *out = TAKE(pending);
    return 0;
}

struct wakeup guest_pending_wakeup(const struct guest_pending *pending)
{
    if (!pending->attempt)
        return (struct wakeup){ -1, pending->retry_at };
    return (struct wakeup){ bus_pending_fd(pending->attempt), { pending->deadline.at_ms + TIMEOUT_GRACE_MS } };
}

/* Brings the sandbox's address up to date. A call cannot go on in a guest that has gone back to a checkpoint: it might
 * run a command twice, or splice two histories in one stream. */
static int follow(struct guest_pending *pending, struct error *err)
{
    struct guest_ref *guest = pending->guest;
    struct sandbox_ref before = guest->sandbox;
    int r = directory_read(&guest->sandbox, NULL, err);
    if (r < 0 || guest->sandbox.generation == before.generation)
        return r;
    pending->give_up_at.at_ms = 0;
    if (guest->sandbox.recovered_at_ms > before.recovered_at_ms && (pending->may_have_arrived || guest->has_answered))
        return error_refuse(err, ERROR_UNAVAILABLE, "host %s was lost, and the sandbox has gone back to a checkpoint",
                            before.host);
    return 0;
}

/* The worker has restarted, or is away, or else is lost and its sandbox is elsewhere by now. */
static int recover_absence(struct guest_pending *pending, int code, struct error *err)
{
    const struct guest_ref *guest = pending->guest;
    uint64_t generation = guest->sandbox.generation;
    struct error failure = { 0 };
    if (guest->sandbox.core->is_pool && !guest->view && bus_is_connected(guest->sandbox.core->bus) &&
        follow(pending, &failure) < 0 && guest->sandbox.generation != generation) {
        *err = failure;
        return -EIO;
    }
    if (code == -ENOTCONN)
        return retry_later(pending, code);
    pending->give_up_at.at_ms = 0;
    return send_attempt(pending, err);
}

/* A move may take as long as the call may. A timeout then tells a passive caller to ask again. */
static int recover_move(struct guest_pending *pending, struct error *err)
{
    int r = follow(pending, err);
    if (r < 0)
        return r;
    pending->retry_ms = MAX(pending->retry_ms, RETRY_MIN_MS);
    pending->give_up_at = pending->deadline;
    return retry_later(pending, error_refuse(err, ERROR_TIMEOUT, "the sandbox is moving to another host"));
}

/* Decides what becomes of a call whose attempt failed with `code`. */
static int recover(struct guest_pending *pending, int code, struct error *err)
{
    pending->may_have_arrived |= code != -ENOTCONN;
    if (code == -EAGAIN || code == -ENOTCONN)
        return recover_absence(pending, code, err);
    if (err->kind == ERROR_MOVED)
        return recover_move(pending, err);
    if (err->kind != ERROR_CAPACITY || !pending->is_use || pending->guest->view || pending->has_sought_room)
        return code;
    pending->has_sought_room = true;
    return relocation_make_room(&pending->guest->sandbox, true, pending->deadline) ? send_attempt(pending, err) : code;
}

int guest_pending_step(struct guest_pending *pending, struct guest_answer *out, struct error *err)
{
    bool is_due = deadline_passed(guest_pending_wakeup(pending).at);
    if (!pending->attempt)
        return is_due ? send_attempt(pending, err) : -EINPROGRESS;

    CLEANUP(message_freep) Bus__GuestReply *envelope = NULL;
    int r = bus_pending_take(pending->attempt, &bus__guest_reply__descriptor, &envelope, err);
    if (r == -EINPROGRESS)
        return is_due ? error_refuse(err, ERROR_TIMEOUT, "the sandbox's host did not answer in time") : r;
    bus_pending_freep(&pending->attempt);
    if (r < 0)
        return recover(pending, r, err);

    pending->guest->has_answered = true;
    CLEANUP(message_freep) Guest__Reply *reply = NULL;
    r = guest_reply_decode((struct span){ envelope->message.data, envelope->message.len }, &reply, err);
    if (r < 0 || !out)
        return r;
    guest_answer_clear(out);
    out->reply = TAKE(reply);
    out->data = (struct span){ envelope->data.data, envelope->data.len };
    out->envelope = TAKE(envelope);
    return 0;
}

int guest_pending_wait(struct guest_pending *pending, struct guest_answer *out, struct error *err)
{
    int r;
    while ((r = guest_pending_step(pending, out, err)) == -EINPROGRESS) {
        r = wakeup_wait(guest_pending_wakeup(pending), pending->guest->client_fd, DEADLINE_NEVER);
        if (r < 0)
            return wakeup_failed(err, r);
    }
    return r;
}

void guest_pending_freep(struct guest_pending **pending)
{
    if (!*pending)
        return;
    bus_pending_freep(&(*pending)->attempt);
    message_free((*pending)->exec);
    free((*pending)->message.data);
    free((*pending)->data.data);
    free(TAKE(*pending));
}

int guest_ask(struct guest_ref *guest, const Guest__Request *request, struct span data, struct deadline deadline,
              struct guest_answer *out, struct error *err)
{
    CLEANUP(guest_pending_freep) struct guest_pending *pending = NULL;
    int r = guest_pending_start(guest, request, data, deadline, &pending, err);
    if (r < 0)
        return r;
    return guest_pending_wait(pending, out, err);
}

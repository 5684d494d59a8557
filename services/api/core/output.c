#include "services/api/core/output.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/random.h"
#include "lib/text.h"
#include "services/api/alarm.h"
#include "services/api/core/ticket.h"

/* A reader asks for more than the daemon's largest chunk only while output is plentiful and the tenant's share of
 * memory has room, since a client may leave what was read untaken. */
#define SMALL_READ_BYTES ((size_t)64 * 1024)
#define LARGE_READ_WEIGHT (4 * GUEST_CHUNK_BYTES)

struct output_reader {
    struct guest_ref guest;
    struct session_id stream;
    uint64_t id;
    struct output_position position;
    Guest__Command *spawn;
    bool collects, is_snapshot;
    bool has_begun; /* The first read has been answered. */
    bool has_ended;
    size_t read_bytes, held_bytes;

    struct guest_pending *pending;
    struct guest_answer answer;
    struct alarm renewal; /* Set while the owner is away. */
};

static void tell_hold(const struct output_reader *reader, bool release)
{
    Guest__Hold hold = GUEST__HOLD__INIT;
    hold.stream = reader->stream.text;
    hold.reader = reader->id;
    hold.release = release;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_HOLD;
    request.hold = &hold;
    guest_tell(&reader->guest, &request);
}

static bool renew_hold(void *reader)
{
    tell_hold(reader, false);
    return true;
}

int output_reader_new(const struct guest_ref *guest, const struct output_options *options, struct output_reader **out,
                      struct error *err)
{
    CLEANUP(freep) struct output_reader *reader = malloc(sizeof(*reader));
    if (!reader)
        return error_no_memory(err);
    *reader = (struct output_reader){
        .guest = *guest,
        .id = options->reader_id ? options->reader_id : random_u64(),
        .position = options->from,
        .read_bytes = SMALL_READ_BYTES,
        .collects = options->collects,
        .is_snapshot = options->is_snapshot,
        .renewal = { renew_hold, reader },
    };
    if (text_copy(reader->stream.text, sizeof(reader->stream.text), options->stream) < 0)
        return error_set(err, -ENAMETOOLONG, "a stream's ID is too long");
    if (options->spawn && !(reader->spawn = message_copy(&options->spawn->base)))
        return error_no_memory(err);
    *out = TAKE(reader);
    return 0;
}

void output_reader_freep(struct output_reader **owner)
{
    struct output_reader *reader = TAKE(*owner);
    if (!reader)
        return;
    alarm_stop(reader->guest.sandbox.core->holds, &reader->renewal);
    if (!reader->has_ended)
        tell_hold(reader, true);
    guest_pending_freep(&reader->pending);
    guest_answer_clear(&reader->answer);
    (void)ticket_hold(&reader->held_bytes, 0, NULL);
    message_free(reader->spawn);
    free(reader);
}

static bool read_waits(const struct output_reader *reader)
{
    return reader->collects || (reader->has_begun && !reader->is_snapshot);
}

static int start_read(struct output_reader *reader, struct error *err)
{
    Guest__Read read = GUEST__READ__INIT;
    read.stream = reader->stream.text;
    read.reader = reader->id;
    read.offset = reader->position.offset;
    read.epoch = reader->position.epoch;
    read.max_bytes = (uint32_t)reader->read_bytes;
    read.collect = reader->collects;

    Guest__Spawn spawn = GUEST__SPAWN__INIT;
    spawn.stream = reader->stream.text;
    spawn.command = reader->spawn;
    spawn.read = &read;

    Guest__Request request = GUEST__REQUEST__INIT;
    request.wait_ms = read_waits(reader) ? GUEST_WAIT_MS : 0;
    if (reader->spawn) {
        request.call_case = GUEST__REQUEST__CALL_SPAWN;
        request.spawn = &spawn;
    } else {
        request.call_case = GUEST__REQUEST__CALL_READ;
        request.read = &read;
    }
    return guest_pending_start(&reader->guest, &request, NO_DATA, deadline_in(GUEST_CALL_MS), &reader->pending, err);
}

static void size_next_read(struct output_reader *reader, const Guest__Output *output, size_t data_size)
{
    bool is_plentiful =
        data_size >= SMALL_READ_BYTES / 2 || (data_size > 0 && output->end > output->offset + data_size);
    int r = ticket_hold(&reader->held_bytes, is_plentiful ? LARGE_READ_WEIGHT : 0, &(struct error){ 0 });
    reader->read_bytes = is_plentiful && r == 0 ? GUEST_CHUNK_BYTES : SMALL_READ_BYTES;
}

/* Takes the answer to a read. Returns -EINPROGRESS if the owner has no use for it. */
static int accept_answer(struct output_reader *reader, struct output_batch *out, struct error *err)
{
    if (reader->answer.reply->result_case != GUEST__REPLY__RESULT_OUTPUT)
        return guest_misbehaved(err, "no output for a read");
    const Guest__Output *output = reader->answer.reply->output;
    struct span data = reader->answer.data;
    if (data.size > reader->read_bytes)
        return guest_misbehaved(err, "more output than was asked for");
    int r = output_check(output, data.size, reader->position, err);
    if (r < 0)
        return r;

    size_next_read(reader, output, data.size);
    guest_note_progress(&reader->guest, data.size > 0 || output->n_events > 0 || !read_waits(reader));
    bool has_news = data.size > 0 || output->n_events > 0 || output->gap || output->ended;
    bool is_wanted = has_news || !read_waits(reader);
    reader->position = (struct output_position){ output->epoch, output->offset + data.size + output->n_events };
    reader->has_begun = true;
    reader->has_ended = output->ended;
    reader->guest.is_passive = !reader->is_snapshot;
    message_free(TAKE(reader->spawn));
    if (!is_wanted)
        return -EINPROGRESS;
    *out = (struct output_batch){ output, data };
    return 0;
}

int output_reader_step(struct output_reader *reader, struct output_batch *out, struct error *err)
{
    alarm_stop(reader->guest.sandbox.core->holds, &reader->renewal);
    if (reader->pending) {
        int r = guest_pending_step(reader->pending, &reader->answer, err);
        if (r == -EINPROGRESS)
            return r;
        guest_pending_freep(&reader->pending);
        /* A collecting Spawn is held like any read, and is safe to repeat. */
        if (r < 0 && err->kind == ERROR_TIMEOUT && reader->collects && !reader->has_begun)
            reader->has_begun = reader->guest.is_passive = true;
        if (r == 0)
            r = accept_answer(reader, out, err);
        else if (reader->has_begun && guest_is_asleep(&reader->guest, r, err))
            r = -EINPROGRESS;
        if (r == 0 && !reader->has_ended)
            output_reader_leave(reader);
        if (r != -EINPROGRESS)
            return r;
    }

    guest_answer_clear(&reader->answer);
    int r = start_read(reader, err);
    return r < 0 ? r : -EINPROGRESS;
}

struct wakeup output_reader_wakeup(const struct output_reader *reader)
{
    return guest_pending_wakeup(reader->pending);
}

void output_reader_leave(struct output_reader *reader)
{
    alarm_set(reader->guest.sandbox.core->holds, &reader->renewal);
}

int output_reader_wait(struct output_reader *reader, struct deadline until, struct output_batch *out, struct error *err)
{
    int r;
    while ((r = output_reader_step(reader, out, err)) == -EINPROGRESS) {
        r = wakeup_wait(output_reader_wakeup(reader), reader->guest.client_fd, until);
        if (r == -ETIMEDOUT) {
            output_reader_leave(reader);
            return -EINPROGRESS;
        }
        if (r < 0)
            return wakeup_failed(err, r);
    }
    return r;
}

#include "services/api/core/input.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/random.h"
#include "lib/text.h"

#include <sys/param.h>

struct input_writer {
    struct guest_ref guest;
    struct session_id stream;
    uint64_t id;

    struct buffer queue;
    uint64_t offset;  /* Of the queue's first byte. */
    bool wants_close; /* Until the guest has taken the end. */
    bool has_news;    /* Something was queued that no call has offered. */

    struct guest_pending *pending;
    size_t pending_size;
    bool pending_closes;
};

int input_writer_new(const struct guest_ref *guest, const char *stream, struct input_writer **out, struct error *err)
{
    CLEANUP(freep) struct input_writer *writer = malloc(sizeof(*writer));
    if (!writer)
        return error_no_memory(err);
    *writer = (struct input_writer){ .guest = *guest, .id = random_u64() };
    if (text_copy(writer->stream.text, sizeof(writer->stream.text), stream) < 0)
        return error_set(err, -ENAMETOOLONG, "a stream's ID is too long");
    *out = TAKE(writer);
    return 0;
}

void input_writer_freep(struct input_writer **writer)
{
    if (!*writer)
        return;
    guest_pending_freep(&(*writer)->pending);
    buffer_clear(&(*writer)->queue);
    free(TAKE(*writer));
}

void input_writer_resume(struct input_writer *writer, uint64_t id, uint64_t offset)
{
    writer->id = id;
    writer->offset = offset;
}

int input_writer_put(struct input_writer *writer, struct span bytes, struct error *err)
{
    writer->has_news = true;
    return buffer_append(&writer->queue, bytes.data, bytes.size) < 0 ? error_no_memory(err) : 0;
}

size_t input_writer_queued(const struct input_writer *writer)
{
    return writer->queue.size;
}

void input_writer_close(struct input_writer *writer)
{
    writer->wants_close = true;
    writer->has_news = true;
}

static int start_write(struct input_writer *writer, struct error *err)
{
    writer->pending_size = MIN(writer->queue.size, GUEST_CHUNK_BYTES);
    writer->pending_closes = writer->wants_close && writer->pending_size == writer->queue.size;
    writer->guest.is_passive = !writer->has_news;
    writer->has_news = false;

    Guest__Write write = GUEST__WRITE__INIT;
    write.stream = writer->stream.text;
    write.writer = writer->id;
    write.offset = writer->offset;
    write.close = writer->pending_closes;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.wait_ms = GUEST_WAIT_MS;
    request.call_case = GUEST__REQUEST__CALL_WRITE;
    request.write = &write;
    return guest_pending_start(&writer->guest, &request, (struct span){ writer->queue.data, writer->pending_size },
                               deadline_in(GUEST_CALL_MS), &writer->pending, err);
}

static int finish_write(struct input_writer *writer, struct error *err)
{
    CLEANUP(guest_answer_clear) struct guest_answer answer = { 0 };
    int r = guest_pending_step(writer->pending, &answer, err);
    if (r == -EINPROGRESS)
        return r;
    guest_pending_freep(&writer->pending);
    if (r < 0)
        return guest_is_asleep(&writer->guest, r, err) ? 0 : r;
    if (answer.reply->result_case != GUEST__REPLY__RESULT_WRITTEN || answer.reply->written->offset < writer->offset)
        return guest_misbehaved(err, "a wrong count of the input that it took");

    /* The guest is ahead of this call if another writer with our ID came before. */
    size_t taken = MIN(answer.reply->written->offset - writer->offset, writer->pending_size);
    guest_note_progress(&writer->guest, taken > 0 || writer->pending_size == 0);
    buffer_consume(&writer->queue, taken);
    writer->offset += taken;
    if (writer->pending_closes && taken == writer->pending_size)
        writer->wants_close = false;
    return 0;
}

int input_writer_step(struct input_writer *writer, struct error *err)
{
    int r = writer->pending ? finish_write(writer, err) : 0;
    if (r < 0)
        return r;
    if (writer->queue.size == 0 && !writer->wants_close && !writer->has_news) {
        buffer_clear(&writer->queue);
        return 0;
    }
    r = start_write(writer, err);
    return r < 0 ? r : -EINPROGRESS;
}

struct wakeup input_writer_wakeup(const struct input_writer *writer)
{
    return guest_pending_wakeup(writer->pending);
}

int input_writer_flush(struct input_writer *writer, struct error *err)
{
    int r;
    while ((r = input_writer_step(writer, err)) == -EINPROGRESS) {
        r = wakeup_wait(input_writer_wakeup(writer), writer->guest.client_fd, DEADLINE_NEVER);
        if (r < 0)
            return wakeup_failed(err, r);
    }
    return r;
}

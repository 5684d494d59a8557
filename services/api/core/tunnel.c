#include "services/api/core/tunnel.h"

#include "lib/guest_link.h"

#define ALLOWED_MS 1000

/* One chunk is on its way while the next gathers. */
#define QUEUED_MAX_BYTES (2 * GUEST_CHUNK_BYTES)

int tunnel_open(struct tunnel *tunnel, const struct guest_ref *guest, const struct tunnel_options *options,
                struct error *err)
{
    tunnel->options = *options;
    tunnel->allowed_until = deadline_in(ALLOWED_MS);
    int r = stream_dial(&tunnel->stream, guest, options->port, err);
    if (r < 0)
        return r;
    return input_writer_new(&tunnel->stream.guest, tunnel->stream.id, &tunnel->writer, err);
}

void tunnel_clear(struct tunnel *tunnel)
{
    input_writer_freep(&tunnel->writer);
    stream_clear(&tunnel->stream);
    buffer_clear(&tunnel->received);
}

static int check_allowed(struct tunnel *tunnel, struct error *err)
{
    if (!tunnel->options.still_allowed || !deadline_passed(tunnel->allowed_until))
        return 0;
    tunnel->allowed_until = deadline_in(ALLOWED_MS);
    return tunnel->options.still_allowed(tunnel->options.context, err);
}

int tunnel_send(struct tunnel *tunnel, struct span bytes, struct error *err)
{
    int r = check_allowed(tunnel, err);
    if (r < 0 || !tunnel->writer)
        return r;
    return input_writer_put(tunnel->writer, bytes, err);
}

bool tunnel_has_room(const struct tunnel *tunnel)
{
    return !tunnel->writer || input_writer_queued(tunnel->writer) < QUEUED_MAX_BYTES;
}

void tunnel_send_end(struct tunnel *tunnel)
{
    if (tunnel->writer)
        input_writer_close(tunnel->writer);
}

static int step_sending(struct tunnel *tunnel, struct waitset *set, struct error *err)
{
    int r = tunnel->writer ? input_writer_step(tunnel->writer, err) : 0;
    tunnel->is_sending = r == -EINPROGRESS;
    if (r == -EINPROGRESS)
        waitset_add(set, input_writer_wakeup(tunnel->writer));
    else if (r == -EEXIST)
        input_writer_freep(&tunnel->writer);
    else
        return r;
    return 0;
}

static int step_receiving(struct tunnel *tunnel, size_t limit_bytes, struct waitset *set, struct error *err)
{
    while (!tunnel->has_ended && tunnel->received.size < limit_bytes) {
        struct output_batch batch;
        int r = output_reader_step(tunnel->stream.reader, &batch, err);
        if (r == -EINPROGRESS) {
            waitset_add(set, output_reader_wakeup(tunnel->stream.reader));
            return 0;
        }
        if (r >= 0 && batch.data.size > 0)
            r = check_allowed(tunnel, err);
        if (r < 0)
            return r;

        if (batch.output->gap != GUEST__OUTPUT__GAP__NONE)
            return error_refuse(err, ERROR_UNAVAILABLE, "the sandbox dropped part of the connection's bytes");
        if (buffer_append(&tunnel->received, batch.data.data, batch.data.size) < 0)
            return error_no_memory(err);
        tunnel->has_ended = batch.output->ended;
    }
    return 0;
}

int tunnel_step(struct tunnel *tunnel, size_t limit_bytes, struct waitset *set, struct error *err)
{
    int r = step_sending(tunnel, set, err);
    if (r < 0)
        return r;
    return step_receiving(tunnel, limit_bytes, set, err);
}

void tunnel_leave(struct tunnel *tunnel)
{
    output_reader_leave(tunnel->stream.reader);
}

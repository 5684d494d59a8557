#include "services/vmm-worker/channel/link.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/random.h"

#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#define WASTE_BYTES_PER_S ((uint64_t)2 * 1024 * 1024)
#define WASTE_BURST_MS 4000
#define WASTED_FRAME_BYTES 512

void link_open(struct link *link, int fd)
{
    *link = (struct link){ .fd = fd, .id = random_u64() };
}

/* Every failure ends up here, and the reader then finds the end of the input. Unlike close(), this also takes
 * effect while another thread polls the descriptor. */
static void link_break(struct link *link)
{
    if (link->fd >= 0)
        shutdown(link->fd, SHUT_RDWR);
    buffer_clear(&link->out);
}

void link_close(struct link *link)
{
    link_break(link);
    closep(&link->fd);
    link->is_synced = false;
}

static void frame_queue(struct link *link, const struct frame *frame)
{
    uint8_t header[FRAME_HEADER_BYTES];
    uint8_t trailer[FRAME_TRAILER_BYTES];
    frame_write_header(frame, header);
    frame_write_trailer(frame, trailer);
    if (!buffer_reserve(&link->out, sizeof(header) + frame->message.size + frame->data.size + sizeof(trailer))) {
        link_break(link);
        return;
    }
    buffer_append(&link->out, header, sizeof(header));
    buffer_append(&link->out, frame->message.data, frame->message.size);
    buffer_append(&link->out, frame->data.data, frame->data.size);
    buffer_append(&link->out, trailer, sizeof(trailer));
}

void link_queue_greeting(struct link *link, bool is_padded)
{
    uint8_t *padding = is_padded ? buffer_reserve(&link->out, FRAME_MAX_BYTES) : NULL;
    if (padding) {
        memset(padding, 0, FRAME_MAX_BYTES);
        buffer_commit(&link->out, FRAME_MAX_BYTES);
    }
    frame_queue(link, &(struct frame){ .type = FRAME_SYNC, .link = link->id, .call = GUEST_PROTOCOL_VERSION });
}

uint64_t link_queue_call(struct link *link, struct span message, struct span data)
{
    frame_queue(link, &(struct frame){ FRAME_CALL, link->id, ++link->last_call, message, data });
    return link->last_call;
}

bool link_flush(struct link *link)
{
    while (link->fd >= 0 && link->out.size > 0) {
        ssize_t sent = send(link->fd, link->out.data, link->out.size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0) {
            if (errno != EAGAIN)
                link_break(link);
            return false;
        }
        buffer_consume(&link->out, (size_t)sent);
    }
    return link->fd >= 0;
}

bool link_receive(struct link *link, struct link_input *input)
{
    if (input->link_id != link->id)
        buffer_consume(&input->bytes, input->bytes.size);
    input->link_id = link->id;

    /* Most replies are tiny. Only a frame that did not come whole earns a large buffer. */
    bool is_wasteful = input->waste_paid_until_us / 1000 > clock_monotonic_ms() + WASTE_BURST_MS / 2;
    size_t size = input->bytes.size > 0 && !is_wasteful ? GUEST_CHUNK_BYTES : LINK_SMALL_BYTES / 2;
    uint8_t *room = buffer_reserve(&input->bytes, size);
    if (!room)
        return false;
    ssize_t got = recv(link->fd, room, size, MSG_DONTWAIT);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    buffer_commit(&input->bytes, (size_t)got);
    return true;
}

void link_note_waste(struct link_input *input, size_t size_bytes, size_t frame_count)
{
    uint64_t cost_us = (size_bytes + frame_count * WASTED_FRAME_BYTES) * 1000000 / WASTE_BYTES_PER_S;
    if (cost_us > 0)
        input->waste_paid_until_us = MAX(input->waste_paid_until_us, clock_monotonic_us()) + cost_us;
}

struct deadline link_rests_until(const struct link_input *input)
{
    return (struct deadline){ MAX(input->waste_paid_until_us / 1000, WASTE_BURST_MS) - WASTE_BURST_MS };
}

static void buffer_trim(struct buffer *buffer)
{
    if (buffer->size == 0 && buffer->capacity > LINK_SMALL_BYTES)
        buffer_clear(buffer);
}

void link_trim(struct link *link, struct link_input *input)
{
    buffer_trim(&link->out);
    buffer_trim(&input->bytes);
}

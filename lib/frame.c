#include "lib/frame.h"

#include <errno.h>

#define MAGIC 0x485452beU
#define MAGIC_FIRST_BYTE (MAGIC & 0xff)

struct header {
    uint32_t magic;
    uint32_t type;
    uint64_t link;
    uint64_t call;
    uint32_t message_size;
    uint32_t data_size;
};

static bool header_read(struct reader *in, struct header *header)
{
    return reader_u32(in, &header->magic) && reader_u32(in, &header->type) && reader_u64(in, &header->link) &&
           reader_u64(in, &header->call) && reader_u32(in, &header->message_size) && reader_u32(in, &header->data_size);
}

static bool header_is_acceptable(const struct header *header, uint64_t link)
{
    uint64_t payload_bytes = (uint64_t)header->message_size + header->data_size;
    if (header->magic != MAGIC)
        return false;
    if (header->type == FRAME_SYNC)
        return payload_bytes == 0;
    /* The size is refused before waiting, or the peer would decide how much we buffer. */
    return (header->type == FRAME_CALL || header->type == FRAME_REPLY) && header->link == link &&
           payload_bytes <= FRAME_PAYLOAD_MAX_BYTES;
}

int frame_read(struct reader *in, uint64_t link, struct frame *out)
{
    for (;;) {
        reader_seek(in, MAGIC_FIRST_BYTE);
        struct reader rest = *in;
        struct header header;
        if (!header_read(&rest, &header))
            return -EAGAIN;
        if (!header_is_acceptable(&header, link)) {
            reader_skip(in, 1);
            continue;
        }

        struct frame frame = { .type = header.type, .link = header.link, .call = header.call };
        uint64_t trailer;
        if (!reader_span(&rest, header.message_size, &frame.message) ||
            !reader_span(&rest, header.data_size, &frame.data) || !reader_u64(&rest, &trailer))
            return -EAGAIN;

        *in = rest;
        if (trailer == header.link) {
            *out = frame;
            return 0;
        }
    }
}

static uint8_t *put(uint8_t *out, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        out[i] = (uint8_t)(value >> (8 * i));
    return out + size;
}

void frame_write_header(const struct frame *frame, uint8_t out[FRAME_HEADER_BYTES])
{
    uint8_t *next = put(out, MAGIC, 4);
    next = put(next, frame->type, 4);
    next = put(next, frame->link, 8);
    next = put(next, frame->call, 8);
    next = put(next, frame->message.size, 4);
    put(next, frame->data.size, 4);
}

void frame_write_trailer(const struct frame *frame, uint8_t out[FRAME_TRAILER_BYTES])
{
    put(out, frame->link, FRAME_TRAILER_BYTES);
}

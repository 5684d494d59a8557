#include "guest/stream/output.h"

#include "guest/link/uplink.h"
#include "lib/cleanup.h"
#include "lib/guest_link.h"

#include <sys/param.h>

#define CHUNKS_MAX 2048

/* The parts of one reply. Too large for the stack, and only the loop makes replies. */
static struct {
    struct ring_chunk found[CHUNKS_MAX];
    Guest__Chunk chunks[CHUNKS_MAX];
    Guest__Chunk *pointers[CHUNKS_MAX];
    struct span data[UPLINK_SPANS_MAX];
    size_t data_count;
} parts;

const Guest__Read *output_read_of(const struct call *call)
{
    const Guest__Request *request = call->request;
    return request->call_case == GUEST__REQUEST__CALL_SPAWN ? request->spawn->read : request->read;
}

static Guest__Output__Gap gap_of(const struct feed *feed, const Guest__Read *read)
{
    if (read->epoch && read->epoch != feed->epoch)
        return GUEST__OUTPUT__GAP__OTHER_EPOCH;
    return read->offset > feed->ring.end ? GUEST__OUTPUT__GAP__OUT_OF_WINDOW : GUEST__OUTPUT__GAP__NONE;
}

uint64_t output_offset_of(const struct feed *feed, const Guest__Read *read)
{
    return gap_of(feed, read) == GUEST__OUTPUT__GAP__NONE ? read->offset : 0;
}

static size_t credit_of(const Guest__Read *read)
{
    return MIN(read->max_bytes, GUEST_CHUNK_BYTES);
}

bool output_is_ready(const struct feed *feed, const Guest__Read *read)
{
    if (feed->has_ended || gap_of(feed, read) != GUEST__OUTPUT__GAP__NONE || read->offset < feed->ring.start)
        return true;
    uint64_t available = feed->ring.end - read->offset;
    return available >= credit_of(read) || (available && (!read->collect || feed->is_throttled));
}

static bool add_data(struct span bytes)
{
    struct span *last = parts.data_count ? &parts.data[parts.data_count - 1] : NULL;
    if (last && last->data + last->size == bytes.data)
        last->size += bytes.size;
    else if (parts.data_count < UPLINK_SPANS_MAX)
        parts.data[parts.data_count++] = bytes;
    else
        return false;
    return true;
}

/* Returns the number of bytes. */
static size_t add_chunks(Guest__Output *output, const struct ring *ring, size_t max_bytes)
{
    size_t count = ring_read(ring, output->offset, max_bytes, parts.found, CHUNKS_MAX);
    size_t total = 0;
    parts.data_count = 0;
    output->chunks = parts.pointers;
    for (size_t i = 0; i < count && add_data(parts.found[i].bytes); i++) {
        Guest__Chunk *chunk = &parts.chunks[i];
        *chunk = (Guest__Chunk)GUEST__CHUNK__INIT;
        chunk->is_stderr = parts.found[i].is_stderr;
        chunk->size_bytes = (uint32_t)parts.found[i].bytes.size;
        chunk->seq = parts.found[i].seq;
        output->chunks[output->n_chunks++] = chunk;
        total += chunk->size_bytes;
    }
    return total;
}

void output_reply(struct call *call, Guest__Output *output, const struct span *data, size_t data_count)
{
    Guest__Reply reply = GUEST__REPLY__INIT;
    reply.result_case = GUEST__REPLY__RESULT_OUTPUT;
    reply.output = output;
    call_reply(call, &reply, data, data_count);
}

static Guest__Output output_of(const struct feed *feed)
{
    Guest__Output output = GUEST__OUTPUT__INIT;
    output.epoch = feed->epoch;
    output.pid = feed->pid;
    output.end = feed->ring.end;
    return output;
}

struct output_sent output_send(const struct feed *feed, struct call *call)
{
    const Guest__Read *read = output_read_of(call);
    Guest__Output output = output_of(feed);
    output.gap = gap_of(feed, read);
    output.offset = output_offset_of(feed, read);

    CLEANUP(ring_clear) struct ring recalled = { 0 };
    const struct ring *ring = &feed->ring;
    if (output.offset < ring->start && feed->journal &&
        journal_recall(feed->journal, output.offset, ring->end, &recalled) && recalled.start < ring->start)
        ring = &recalled;
    if (output.offset < ring->start) {
        output.offset = ring->start;
        if (output.gap == GUEST__OUTPUT__GAP__NONE)
            output.gap = GUEST__OUTPUT__GAP__OUT_OF_WINDOW;
    }

    size_t size = add_chunks(&output, ring, credit_of(read));
    output.ended = feed->has_ended && output.offset + size == feed->ring.end;
    output.exit = output.ended ? feed->exit : NULL;
    output_reply(call, &output, parts.data, parts.data_count);
    return (struct output_sent){ output.offset, output.ended };
}

void output_send_start(const struct feed *feed, struct call *call)
{
    Guest__Output output = output_of(feed);
    output_reply(call, &output, NULL, 0);
}

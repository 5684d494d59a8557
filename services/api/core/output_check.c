/* What a guest's Output must be for anyone here to use it. */
#include "lib/guest_link.h"
#include "services/api/core/output.h"

static bool chunks_partition(const Guest__Output *output, size_t data_size)
{
    uint64_t total = 0;
    for (size_t i = 0; i < output->n_chunks; i++) {
        if (output->chunks[i]->size_bytes == 0)
            return false;
        total += output->chunks[i]->size_bytes;
    }
    return total == data_size;
}

static bool enums_are_known(const Guest__Output *output)
{
    for (size_t i = 0; i < output->n_events; i++)
        if ((unsigned)output->events[i]->kind > GUEST__FILE_EVENT__KIND__CHMOD)
            return false;
    if (output->exit && ((unsigned)output->exit->status > GUEST__EXIT__STATUS__TIMED_OUT ||
                         (unsigned)output->exit->limit_hit > GUEST__EXIT__LIMIT__PROCESSES))
        return false;
    return (unsigned)output->gap <= GUEST__OUTPUT__GAP__OTHER_EPOCH;
}

int output_check(const Guest__Output *output, size_t data_size, struct output_position expected, struct error *err)
{
    if (data_size > GUEST_CHUNK_BYTES || !chunks_partition(output, data_size))
        return guest_misbehaved(err, "output whose sizes do not add up");
    if (!enums_are_known(output))
        return guest_misbehaved(err, "output of an unknown kind");
    if (output->epoch >> OUTPUT_EPOCH_BITS || output->offset >> OUTPUT_OFFSET_BITS ||
        (output->offset + data_size + output->n_events) >> OUTPUT_OFFSET_BITS)
        return guest_misbehaved(err, "output beyond the 1 TiB that a stream can carry");
    if (!output->gap && (output->offset != expected.offset || (expected.epoch && output->epoch != expected.epoch)))
        return guest_misbehaved(err, "output from another place than was asked for");
    return 0;
}

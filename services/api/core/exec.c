#include "services/api/core/exec.h"

#include "lib/cleanup.h"
#include "services/api/core/input.h"
#include "services/api/core/output.h"
#include "services/api/core/ticket.h"

#include <sys/param.h>

/* Output is kept, and then encoded. */
#define OUTPUT_WEIGHT 3
/* So much is kept whatever the tenant holds, as any stream may. */
#define OUTPUT_FREE_BYTES ((size_t)64 * 1024)

void exec_result_clear(struct exec_result *result)
{
    buffer_clear(&result->stdout_bytes);
    buffer_clear(&result->stderr_bytes);
    message_free(TAKE(result->exit));
}

static bool has_room(struct exec_result *result, size_t more_bytes)
{
    size_t size = result->stdout_bytes.size + result->stderr_bytes.size + more_bytes;
    if (size > OUTPUT_FREE_BYTES && !result->is_out_of_room)
        result->is_out_of_room = ticket_hold(&result->held_bytes, OUTPUT_WEIGHT * size, &(struct error){ 0 }) < 0;
    return !result->is_out_of_room;
}

static int gather(struct exec_result *result, const struct output_batch *batch, struct error *err)
{
    result->is_truncated |= batch->output->gap != GUEST__OUTPUT__GAP__NONE;
    struct reader data = reader_of(batch->data.data, batch->data.size);
    struct span bytes;
    for (size_t i = 0; i < batch->output->n_chunks && reader_span(&data, batch->output->chunks[i]->size_bytes, &bytes);
         i++) {
        struct buffer *kept = batch->output->chunks[i]->is_stderr ? &result->stderr_bytes : &result->stdout_bytes;
        size_t size = MIN(bytes.size, EXEC_OUTPUT_MAX_BYTES - kept->size);
        if (!has_room(result, size))
            size = 0;
        result->is_truncated |= size < bytes.size;
        if (buffer_append(kept, bytes.data, size) < 0)
            return error_no_memory(err);
    }
    if (batch->output->ended && batch->output->exit && !(result->exit = message_copy(&batch->output->exit->base)))
        return error_no_memory(err);
    return 0;
}

static int start_input(const struct guest_ref *guest, const struct exec_options *options, struct input_writer **out,
                       struct error *err)
{
    int r = input_writer_new(guest, options->stream, out, err);
    if (r < 0)
        return r;
    input_writer_resume(*out, options->writer_id, 0);
    r = input_writer_put(*out, options->input, err);
    input_writer_close(*out);
    return r;
}

/* Waits for the next batch and feeds the input meanwhile: a command may take no more until its output is read. */
static int next_batch(struct output_reader *reader, struct input_writer **writer, int client_fd,
                      struct output_batch *out, struct error *err)
{
    for (;;) {
        int r = *writer ? input_writer_step(*writer, err) : 0;
        /* A command need not read all its input. */
        if (r < 0 && r != -EINPROGRESS && r != -EEXIST)
            return r;
        if (r != -EINPROGRESS)
            input_writer_freep(writer);

        r = output_reader_step(reader, out, err);
        if (r != -EINPROGRESS)
            return r;
        r = wakeup_wait_either(output_reader_wakeup(reader), *writer ? input_writer_wakeup(*writer) : WAKEUP_NEVER,
                               client_fd, DEADLINE_NEVER);
        if (r < 0)
            return wakeup_failed(err, r);
    }
}

int exec_run(const struct guest_ref *guest, const struct exec_options *options, struct exec_result *out,
             struct error *err)
{
    /* A collecting read says nothing until the end, and then lets the output go. */
    const struct output_options reading = {
        .stream = options->stream,
        .spawn = options->command,
        .collects = options->command && !options->command->retain && options->input.size == 0 && !options->started,
    };
    CLEANUP(output_reader_freep) struct output_reader *reader = NULL;
    CLEANUP(input_writer_freep) struct input_writer *writer = NULL;
    int r = output_reader_new(guest, &reading, &reader, err);
    if (r < 0)
        return r;

    for (bool is_first = true;; is_first = false) {
        struct output_batch batch;
        r = next_batch(reader, &writer, guest->client_fd, &batch, err);
        if (r < 0)
            return r;
        if (is_first && options->started)
            options->started(options->context);
        r = gather(out, &batch, err);
        if (r < 0 || batch.output->ended)
            return r;
        r = is_first && options->input.size > 0 ? start_input(guest, options, &writer, err) : 0;
        if (r < 0)
            return r;
    }
}

#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"
#include "services/api/core/input.h"
#include "services/api/core/template/parcel.h"
#include "services/api/core/template/run.h"
#include "services/api/core/upload.h"

#include <signal.h>
#include <string.h>

#define RESULT_MAX_BYTES ((size_t)256 * 1024)
/* In the guest's memory, so no layer holds them. */
#define TOOL_PATH "/dev/shm/.berth-unpack"
#define JOB_PATH "/dev/shm/.berth-job"

void command_clear(struct command *command)
{
    input_writer_freep(&command->writer);
    output_reader_freep(&command->reader);
    buffer_clear(&command->partial[0]);
    buffer_clear(&command->partial[1]);
}

static void end_line(struct command *command, struct buffer *line)
{
    if (line->size == 0)
        return;
    text_escape(line->data, line->size, command->last_line, sizeof(command->last_line));
    buffer_consume(line, line->size);
    if (!command->is_quiet)
        reporter_quote(command->run->reporter, command->last_line);
}

static int take_text(struct command *command, struct buffer *line, struct span bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i] == '\t' ? ' ' : bytes.data[i];
        bool ends_line = byte == '\n' || byte == '\r';
        /* A long line is cut between characters, if it has any. */
        if (ends_line || line->size >= LINE_MAX_BYTES - ((byte & 0xc0) == 0x80 ? 0 : 4))
            end_line(command, line);
        if (!ends_line && buffer_append(line, &byte, 1) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int take_batch(struct command *command, const struct output_batch *batch, struct error *err)
{
    const Guest__Output *output = batch->output;
    struct reader data = reader_of(batch->data.data, batch->data.size);
    struct span bytes;
    for (size_t i = 0; i < output->n_chunks && reader_span(&data, output->chunks[i]->size_bytes, &bytes); i++) {
        bool is_stderr = output->chunks[i]->is_stderr;
        bool is_result = command->result && !is_stderr;
        if (is_result && command->result->size + bytes.size > RESULT_MAX_BYTES)
            return error_refuse(err, ERROR_TOO_LARGE, "its settings are larger than %zu bytes", RESULT_MAX_BYTES);
        if ((is_result ? buffer_append(command->result, bytes.data, bytes.size)
                       : take_text(command, &command->partial[is_stderr], bytes)) < 0)
            return error_no_memory(err);
    }
    if (!output->ended)
        return 0;
    end_line(command, &command->partial[0]);
    end_line(command, &command->partial[1]);
    command->has_ended = true;
    if (output->exit)
        command->exit = (Guest__Exit){ .status = output->exit->status,
                                       .code = output->exit->code,
                                       .limit_hit = output->exit->limit_hit };
    return 0;
}

int command_start(struct command *command, const Guest__Command *spec, struct error *err)
{
    command->stream = session_id_new("proc_");
    const struct output_options options = { .stream = command->stream.text, .spawn = spec };
    struct output_batch batch;
    int r = output_reader_new(&command->run->bench, &options, &command->reader, err);
    if (r == 0)
        r = output_reader_wait(command->reader, DEADLINE_NEVER, &batch, err);
    if (r == 0)
        r = take_batch(command, &batch, err);
    if (r == 0 && command->input_key)
        r = input_writer_new(&command->run->bench, command->stream.text, &command->writer, err);
    return r;
}

/* Passes on as much of the upload as the guest takes without a wait. */
static int feed_input(struct command *command, struct error *err)
{
    while (command->writer) {
        int r = input_writer_step(command->writer, err);
        if (r == -EINPROGRESS)
            return 0;
        /* A command need not read it all. */
        if (r == -EEXIST || (r == 0 && !command->input_key)) {
            input_writer_freep(&command->writer);
            return 0;
        }
        CLEANUP(message_freep) Bus__UploadPart *part = NULL;
        if (r >= 0)
            r = parcel_read(&command->run->template, command->input_key, command->input_offset, UPLOAD_CHUNK_BYTES,
                            &part, err);
        if (r >= 0)
            r = input_writer_put(command->writer, (struct span){ part->data.data, part->data.len }, err);
        if (r < 0)
            return r;
        command->input_offset += part->data.len;
        if (command->input_offset >= part->size_bytes) {
            input_writer_close(command->writer);
            command->input_key = NULL;
        }
    }
    return 0;
}

int command_follow(struct command *command, struct deadline until, struct error *err)
{
    int stop_fd = command->run->bench.client_fd;
    while (!command->has_ended && !deadline_passed(until)) {
        struct output_batch batch;
        int r = wakeup_client_has_left(stop_fd) ? wakeup_failed(err, -ECONNRESET) : feed_input(command, err);
        if (r == 0)
            r = output_reader_step(command->reader, &batch, err);
        if (r == 0)
            r = take_batch(command, &batch, err);
        if (r == -EINPROGRESS)
            (void)wakeup_wait_either(output_reader_wakeup(command->reader),
                                     command->writer ? input_writer_wakeup(command->writer) : WAKEUP_NEVER, stop_fd,
                                     until);
        else if (r < 0)
            return r;
    }
    if (!command->has_ended)
        output_reader_leave(command->reader);
    return 0;
}

int command_check(const struct command *command, struct error *err)
{
    if (!command->has_ended || (command->exit.status == GUEST__EXIT__STATUS__EXITED && command->exit.code == 0))
        return 0;
    if (command->exit.limit_hit == GUEST__EXIT__LIMIT__MEMORY)
        return error_refuse(err, ERROR_PRECONDITION, "it ran out of memory, of which the build has %u MiB",
                            command->run->size.memory_mib);
    return error_refuse(err, ERROR_PRECONDITION, "exit code %u%s%.300s", command->exit.code,
                        *command->last_line ? ": " : "", command->last_line);
}

static int run_to_end(struct command *command, const Guest__Command *spec, struct error *err)
{
    int r = command_start(command, spec, err);
    return r < 0 ? r : command_follow(command, DEADLINE_NEVER, err);
}

int command_run(struct command *command, const Guest__Command *spec, struct error *err)
{
    int r = run_to_end(command, spec, err);
    if (r < 0)
        return r;
    /* A step that comes from the cache leaves no process either. It is no matter if there is none to end. */
    Guest__Signal signal = GUEST__SIGNAL__INIT;
    signal.stream = command->stream.text;
    signal.signal = SIGKILL;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_SIGNAL;
    request.signal = &signal;
    (void)guest_ask(&command->run->bench, &request, NO_DATA, deadline_in(GUEST_CALL_MS), NULL, err);
    return command_check(command, err);
}

static int open_file(const struct run *run, const char *path, struct upload **out, struct error *err)
{
    const struct upload_options options = { .name = { path, "root" }, .permissions = 0700 };
    return upload_open(&run->bench, &options, out, err);
}

static int put_tool(const struct run *run, struct error *err)
{
    CLEANUP(upload_freep) struct upload *upload = NULL;
    int r = open_file(run, TOOL_PATH, &upload, err);
    for (uint64_t offset = 0, size = 1; r == 0 && offset < size;) {
        CLEANUP(message_freep) Bus__UploadPart *part = NULL;
        r = parcel_read(&run->template, NULL, offset, UPLOAD_CHUNK_BYTES, &part, err);
        if (r < 0)
            return r;
        r = upload_write(upload, (struct span){ part->data.data, part->data.len }, err);
        offset += UPLOAD_CHUNK_BYTES;
        size = part->size_bytes;
    }
    return r < 0 ? r : upload_commit(upload, random_u64(), err);
}

/* Not in its arguments, which the audit log keeps: a job may hold a password. */
static int put_job(const struct run *run, const Bus__UnpackJob *job, struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    CLEANUP(upload_freep) struct upload *upload = NULL;
    int r = message_pack(&job->base, &packed) < 0 ? error_no_memory(err) : open_file(run, JOB_PATH, &upload, err);
    if (r == 0)
        r = upload_write(upload, (struct span){ packed.data, packed.len }, err);
    return r < 0 ? r : upload_commit(upload, random_u64(), err);
}

int command_unpack(struct run *run, const Bus__UnpackJob *job, const char *input_key, struct buffer *result,
                   struct error *err)
{
    Guest__Command spec = GUEST__COMMAND__INIT;
    spec.argv = (const char *[]){ TOOL_PATH, JOB_PATH };
    spec.n_argv = 2;
    spec.user = "root";
    spec.cwd = "/";
    spec.open_stdin = input_key != NULL;
    CLEANUP(command_clear) struct command command = { run, .result = result, .input_key = input_key };
    int r = put_tool(run, err);
    if (r == 0)
        r = put_job(run, job, err);
    if (r == 0)
        r = run_to_end(&command, &spec, err);
    if (r == 0 && command.exit.status == GUEST__EXIT__STATUS__EXITED && command.exit.code == EXIT_FAILURE)
        return error_refuse(err, ERROR_PRECONDITION, "%s", command.last_line);
    return r < 0 ? r : command_check(&command, err);
}

#include "tests/bench/bare.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "lib/message.h"
#include "lib/random.h"

#include <inttypes.h>
#include <semaphore.h>
#include <string.h>

#define WAIT_MS 60000
#define CALLS_IN_FLIGHT 8
#define SETTLE_MS 10
#define READER 1
#define WRITER 1

#define REQUEST(NAME, field, value)                                                                                    \
    (&(Guest__Request){ PROTOBUF_C_MESSAGE_INIT(&guest__request__descriptor), .wait_ms = WAIT_MS,                      \
                        .call_case = GUEST__REQUEST__CALL_##NAME, .field = (value) })

struct pending {
    bool is_sent;
    sem_t arrived;
    struct error failure;
    Guest__Reply *reply;
    size_t data_size;
    uint64_t arrived_us;
};

static void on_reply(void *context, struct span message, struct span data, const struct error *failure)
{
    struct pending *pending = context;
    pending->arrived_us = clock_monotonic_us();
    pending->data_size = data.size;
    if (failure)
        pending->failure = *failure;
    else
        pending->reply = guest__reply__unpack(NULL, message.size, message.data);
    sem_post(&pending->arrived);
}

static void pending_settle(struct pending *pending)
{
    if (pending->is_sent)
        TEMP_FAILURE_RETRY(sem_wait(&pending->arrived));
    pending->is_sent = false;
}

static void pending_clear(struct pending *pending)
{
    pending_settle(pending);
    message_free(TAKE(pending->reply));
}

static int pending_send(struct pending *pending, struct channel *channel, const Guest__Request *request,
                        struct span data, struct error *err)
{
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (message_pack(&request->base, &packed) < 0)
        return error_no_memory(err);

    pending_clear(pending);
    sem_init(&pending->arrived, 0, 0);
    struct channel_call call = { { packed.data, packed.len }, data, NULL, deadline_in(WAIT_MS), on_reply, pending };
    int r = channel_relay(channel, &call, err);
    pending->is_sent = r == 0;
    return r;
}

static int pending_await(struct pending *pending, struct error *err)
{
    pending_settle(pending);
    if (!pending->reply)
        return error_set(err, -EIO, "no reply from the guest: %s", pending->failure.message);
    return pending->reply->failure ? error_set(err, -EIO, "in the guest: %s", pending->reply->failure->message) : 0;
}

static int exchange(struct pending *pending, struct channel *channel, const Guest__Request *request, struct span data,
                    struct error *err)
{
    int r = pending_send(pending, channel, request, data, err);
    return r < 0 ? r : pending_await(pending, err);
}

static int call(struct channel *channel, const Guest__Request *request, struct span data, struct error *err)
{
    CLEANUP(pending_clear) struct pending pending = { 0 };
    return exchange(&pending, channel, request, data, err);
}

static Guest__Read read_of(const char *stream, uint64_t offset)
{
    Guest__Read read = GUEST__READ__INIT;
    read.stream = stream;
    read.reader = READER;
    read.offset = offset;
    read.max_bytes = GUEST_CHUNK_BYTES;
    return read;
}

static int write_text(struct channel *channel, const char *stream, uint64_t offset, const char *text, struct error *err)
{
    Guest__Write write = GUEST__WRITE__INIT;
    write.stream = stream;
    write.writer = WRITER;
    write.offset = offset;
    return call(channel, REQUEST(WRITE, write, &write), (struct span){ (const uint8_t *)text, strlen(text) }, err);
}

int bare_run(struct channel *channel, const char **argv, struct error *err)
{
    char stream[ID_SIZE];
    id_generate("proc_", stream);
    Guest__Command command = GUEST__COMMAND__INIT;
    for (command.argv = argv; argv[command.n_argv];)
        command.n_argv++;
    Guest__Read read = read_of(stream, 0);
    read.collect = true;
    Guest__Spawn spawn = { PROTOBUF_C_MESSAGE_INIT(&guest__spawn__descriptor), stream, &command, &read };

    CLEANUP(pending_clear) struct pending pending = { 0 };
    int r = exchange(&pending, channel, REQUEST(SPAWN, spawn, &spawn), (struct span){ 0 }, err);
    if (r == 0 && (!pending.reply->output->exit || pending.reply->output->exit->code != 0))
        return error_set(err, -EIO, "%s failed in the guest", argv[0]);
    return r;
}

struct window {
    struct pending calls[CALLS_IN_FLIGHT];
};

static void window_clear(struct window *window)
{
    for (size_t i = 0; i < CALLS_IN_FLIGHT; i++)
        pending_clear(&window->calls[i]);
}

static int send_chunk(struct pending *pending, struct channel *channel, const Guest__FileOpen *file, uint64_t offset,
                      struct error *err)
{
    static uint8_t chunk[GUEST_CHUNK_BYTES];
    Guest__FileRead read = { PROTOBUF_C_MESSAGE_INIT(&guest__file_read__descriptor), file->handle, offset,
                             sizeof chunk };
    Guest__FileWrite write = { PROTOBUF_C_MESSAGE_INIT(&guest__file_write__descriptor), file->handle, offset };
    if (file->mode == GUEST__FILE_OPEN__MODE__READ)
        return pending_send(pending, channel, REQUEST(FILE_READ, file_read, &read), (struct span){ 0 }, err);
    return pending_send(pending, channel, REQUEST(FILE_WRITE, file_write, &write), (struct span){ chunk, sizeof chunk },
                        err);
}

static int move_chunks(struct channel *channel, const Guest__FileOpen *file, uint64_t count, struct error *err)
{
    CLEANUP(window_clear) struct window window = { 0 };
    int r = 0;
    for (uint64_t i = 0; r == 0 && i < count + CALLS_IN_FLIGHT; i++) {
        struct pending *pending = &window.calls[i % CALLS_IN_FLIGHT];
        if (pending->is_sent) {
            r = pending_await(pending, err);
            if (r == 0 && file->mode == GUEST__FILE_OPEN__MODE__READ && pending->data_size != GUEST_CHUNK_BYTES)
                r = error_set(err, -EIO, "%s is too short", file->path);
        }
        if (r == 0 && i < count)
            r = send_chunk(pending, channel, file, i * GUEST_CHUNK_BYTES, err);
    }
    return r;
}

static int transfer(struct channel *channel, Guest__FileOpen__Mode mode, const char *path, uint64_t size_bytes,
                    struct error *err)
{
    Guest__FileOpen file = GUEST__FILE_OPEN__INIT;
    file.handle = random_u64();
    file.path = path;
    file.mode = mode;
    Guest__FileClose end = GUEST__FILE_CLOSE__INIT;
    end.handle = file.handle;
    end.commit = mode != GUEST__FILE_OPEN__MODE__READ;

    int r = call(channel, REQUEST(FILE_OPEN, file_open, &file), (struct span){ 0 }, err);
    if (r == 0)
        r = move_chunks(channel, &file, size_bytes / GUEST_CHUNK_BYTES, err);
    return r < 0 ? r : call(channel, REQUEST(FILE_CLOSE, file_close, &end), (struct span){ 0 }, err);
}

int bare_upload(struct channel *channel, const char *path, uint64_t size_bytes, struct error *err)
{
    return transfer(channel, GUEST__FILE_OPEN__MODE__REPLACE, path, size_bytes, err);
}

int bare_download(struct channel *channel, const char *path, uint64_t size_bytes, struct error *err)
{
    return transfer(channel, GUEST__FILE_OPEN__MODE__READ, path, size_bytes, err);
}

/* A read acknowledges all before it, so there is only ever one. */
static int read_to_end(struct channel *channel, const char *stream, uint64_t *size_bytes, struct error *err)
{
    CLEANUP(pending_clear) struct pending pending = { 0 };
    do {
        Guest__Read read = read_of(stream, *size_bytes);
        int r = exchange(&pending, channel, REQUEST(READ, read, &read), (struct span){ 0 }, err);
        if (r < 0)
            return r;
        *size_bytes += pending.data_size;
    } while (!pending.reply->output->ended);
    return 0;
}

int bare_fetch(struct channel *channel, unsigned port, uint64_t size_bytes, struct error *err)
{
    char stream[ID_SIZE];
    id_generate("port_", stream);
    Guest__Dial dial = { PROTOBUF_C_MESSAGE_INIT(&guest__dial__descriptor), stream, port };
    Guest__StreamRef end = { PROTOBUF_C_MESSAGE_INIT(&guest__stream_ref__descriptor), stream };
    uint64_t got = 0;

    int r = call(channel, REQUEST(DIAL, dial, &dial), (struct span){ 0 }, err);
    if (r == 0)
        r = write_text(channel, stream, 0, "GET / HTTP/1.0\r\n\r\n", err);
    if (r == 0)
        r = read_to_end(channel, stream, &got, err);
    if (r == 0 && got < size_bytes)
        r = error_set(err, -EIO, "the port gave only %" PRIu64 " bytes", got);
    return r < 0 ? r : call(channel, REQUEST(CLOSE, close, &end), (struct span){ 0 }, err);
}

int bare_terminal_open(struct channel *channel, struct bare_terminal *out, struct error *err)
{
    *out = (struct bare_terminal){ 0 };
    id_generate("term_", out->stream);
    Guest__TerminalSize size = { PROTOBUF_C_MESSAGE_INIT(&guest__terminal_size__descriptor), 80, 24 };
    Guest__Command command = GUEST__COMMAND__INIT;
    command.argv = (const char *[]){ "/bin/cat" };
    command.n_argv = 1;
    command.open_stdin = true;
    command.pty = &size;
    Guest__Spawn spawn = { PROTOBUF_C_MESSAGE_INIT(&guest__spawn__descriptor), out->stream, &command };
    return call(channel, REQUEST(SPAWN, spawn, &spawn), (struct span){ 0 }, err);
}

int bare_echo(struct channel *channel, struct bare_terminal *terminal, uint64_t *took_us, struct error *err)
{
    CLEANUP(pending_clear) struct pending echo = { 0 };
    Guest__Read read = read_of(terminal->stream, terminal->typed);
    int r = pending_send(&echo, channel, REQUEST(READ, read, &read), (struct span){ 0 }, err);
    deadline_sleep(deadline_in(SETTLE_MS));

    uint64_t started_us = clock_monotonic_us();
    if (r == 0)
        r = write_text(channel, terminal->stream, terminal->typed++, "x", err);
    if (r == 0)
        r = pending_await(&echo, err);
    if (r == 0 && echo.data_size != 1)
        r = error_set(err, -EIO, "the terminal did not echo");
    *took_us = echo.arrived_us - started_us;
    return r;
}

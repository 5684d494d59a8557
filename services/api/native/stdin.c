/* Streams a request's body into a command's input. */
#include "lib/guest_link.h"
#include "services/api/core/input.h"
#include "services/api/native/handlers.h"
#include "services/api/native/process_json.h"
#include "services/api/native/replay.h"

#include <string.h>

struct stdin_upload {
    struct http_exchange *http;
    struct session_id process;
    struct input_writer *writer;
    bool closes;
    bool has_body;
};

static void clear_upload(void *context)
{
    struct stdin_upload *upload = context;
    input_writer_freep(&upload->writer);
}

static int flush_input(struct stdin_upload *upload, struct error *err)
{
    return process_explain(err, input_writer_flush(upload->writer, err), upload->process.text);
}

static int take_input(void *context, struct span bytes, struct error *err)
{
    struct stdin_upload *upload = context;
    upload->has_body = true;
    int r = input_writer_put(upload->writer, bytes, err);
    if (r < 0)
        return r;
    /* Gather a full call's worth, but hold nothing back from a process whose answer the client may be waiting for. */
    bool has_room = input_writer_queued(upload->writer) + 2 * bytes.size <= GUEST_CHUNK_BYTES;
    return has_room && http_body_is_waiting(upload->http) ? 0 : flush_input(upload, err);
}

static int finish_input(void *context, struct error *err)
{
    struct stdin_upload *upload = context;
    int r = upload->has_body ? 0 : input_writer_put(upload->writer, NO_DATA, err);
    if (r < 0)
        return r;
    if (upload->closes)
        input_writer_close(upload->writer);
    r = flush_input(upload, err);
    return r < 0 ? r : http_reply(upload->http, 204, NULL, "", 0, err);
}

/* Requests with one key are one writer to the guest, which takes each of a writer's bytes once. */
static uint64_t writer_of_key(const char *key)
{
    uint64_t writer;
    struct digest hash = digest_of(key, strlen(key));
    memcpy(&writer, hash.bytes, sizeof(writer));
    return writer | 1;
}

int handle_process_stdin(struct request *request, struct error *err)
{
    static const struct http_receiver receiver = { take_input, finish_input, .is_patient = true };

    struct stdin_upload *upload = arena_alloc(&request->arena, 1, sizeof(*upload));
    if (!upload)
        return error_no_memory(err);
    upload->http = request->http;
    http_defer(request->http, clear_upload, upload);

    const char *key = NULL;
    if (request_query_flag(request, "close", &upload->closes, err) < 0 || replay_key(request, &key, err) < 0)
        return -EINVAL;
    struct guest_ref guest;
    int r = request_process(request, &guest, &upload->process, err);
    if (r < 0)
        return r;
    r = input_writer_new(&guest, upload->process.text, &upload->writer, err);
    if (r < 0)
        return r;
    if (key)
        input_writer_resume(upload->writer, writer_of_key(key), 0);
    http_receive(request->http, &receiver, upload);
    return 0;
}

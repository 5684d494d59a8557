#include "cli/process/stream.h"

#include "cli/client/call.h"
#include "cli/client/events.h"
#include "cli/client/field.h"
#include "cli/process/input.h"
#include "cli/signals.h"
#include "lib/cleanup.h"
#include "lib/random.h"

#include <inttypes.h>
#include <signal.h>

struct event_stream {
    struct client *client;
    struct remote *remote;
    const json_t *command; /* To start, while the process has no ID. */
    char idempotency_key[ID_SIZE];
    uint64_t reader_id; /* The same on each connection, so that the process does not wait for the one that broke. */
    bool follows;
    int input_fd;
    struct input_feed *feed;
    struct retry retry;
};

static int stream_connect(struct event_stream *stream, struct event_source *source, struct error *err)
{
    const struct remote *remote = stream->remote;
    struct api_path path;
    struct api_request request = { .method = "GET", .path = path.text };

    if (*remote->id.text) {
        api_path_format(&path, "/v1/sandboxes/%s/processes/%s/events?reader_id=%016" PRIx64 "%s", remote->sandbox.text,
                        remote->id.text, stream->reader_id, stream->follows ? "" : "&follow=false");
    } else {
        api_path_format(&path, "/v1/sandboxes/%s/commands?reader_id=%016" PRIx64, remote->sandbox.text,
                        stream->reader_id);
        request.method = "POST";
        request.json = stream->command;
        request.doing = "Waiting for the sandbox";
        request.idempotency_key = stream->idempotency_key;
    }
    return event_source_open(source, stream->client, request, remote->last_event_id, err);
}

/* Input and signals have had nowhere to go until now. */
static int process_adopt(struct event_stream *stream, struct error *err)
{
    stream->client->interrupt_fd = signals_fd();
    stream->remote->control->was_reached = true;
    if (stream->input_fd < 0 || stream->feed)
        return 0;
    return input_feed_start(stream->remote, stream->input_fd, &stream->feed, err);
}

static int event_take(struct event_stream *stream, const json_t *event, uint64_t id, struct error *err)
{
    int r = remote_take_event(stream->remote, event, id, err);
    if (r < 0)
        return r;

    if (id || field_is(event, "type", "process_started"))
        stream->retry = (struct retry){ 0 };
    if (!stream->follows && field_is(event, "type", "closed"))
        stream->remote->has_ended = true;
    return field_is(event, "type", "command") ? process_adopt(stream, err) : 0;
}

static int connection_follow(struct event_stream *stream, struct error *err)
{
    CLEANUP(event_source_clear) struct event_source source = { 0 };
    int r = stream_connect(stream, &source, err);
    if (r == -EINTR)
        return remote_relay_signals(stream->remote, err);

    while (r == 0 && !stream->remote->has_ended) {
        json_auto_t *event = NULL;
        uint64_t id = 0;
        r = event_source_next(&source, &event, &id, err);
        if (r == -EINTR)
            r = remote_relay_signals(stream->remote, err);
        else if (r == 0)
            r = event ? event_take(stream, event, id, err) : client_explain(stream->client, CURLE_PARTIAL_FILE, err);
    }
    return r;
}

static int stream_follow(struct event_stream *stream, struct error *err)
{
    stream->reader_id = random_u64();
    while (!stream->remote->has_ended) {
        int r = connection_follow(stream, err);
        if (r < 0 && !client_retries(stream->client, &stream->retry, err))
            return r;
    }
    return 0;
}

int stream_run_command(struct client *client, struct remote *remote, json_t *command, int input_fd, struct error *err)
{
    if (json_object_update_new(command, json_pack("{sbsb}", "start", true, "stdin", input_fd >= 0)) < 0)
        return error_no_memory(err);
    struct event_stream stream = {
        .client = client, .remote = remote, .command = command, .follows = true, .input_fd = input_fd
    };
    id_generate("cli_", stream.idempotency_key);

    int r = stream_follow(&stream, err);
    client->interrupt_fd = -1;
    /* Nobody is left to read or to stop it. */
    if (r < 0 && *remote->id.text && client->was_reached)
        (void)remote_signal(client, remote->sandbox, remote->id, SIGKILL, &(struct error){ 0 });

    struct error input_err = { 0 };
    int input_result = input_feed_stop(&stream.feed, &input_err);
    if (r == 0 && input_result < 0) {
        *err = input_err;
        return input_result;
    }
    return r;
}

int stream_read_output(struct client *client, struct remote *remote, bool follows, struct error *err)
{
    remote->is_only_watched = true;
    struct event_stream stream = { .client = client, .remote = remote, .follows = follows, .input_fd = -1 };
    return stream_follow(&stream, err);
}

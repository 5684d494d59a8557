#include "services/api/native/events.h"

#include "lib/cleanup.h"
#include "services/api/http/sse.h"
#include "services/api/json/field.h"
#include "services/api/native/handlers.h"
#include "services/api/native/sessions/watch.h"

struct process_stream {
    struct feed *feed;
    json_t *command;
};

static void clear_stream(void *context)
{
    struct process_stream *stream = context;
    feed_freep(&stream->feed);
    json_decref(stream->command);
}

static int stream_process(void *context, struct buffer *out)
{
    struct process_stream *stream = context;
    if (stream->command && sse_append(out, SSE_NO_ID, "command",
                                      json_pack("{ss so}", "type", "command", "command", TAKE(stream->command))) < 0)
        return -ENOMEM;
    int r = feed_wait(stream->feed, deadline_in(SSE_SILENCE_MS), feed_emit_sse, out);
    return r == -EINPROGRESS ? sse_keep_alive(out) : r;
}

int events_parse_resume(const struct request *request, struct feed_options *options, struct error *err)
{
    int r = request_last_event_id(request, &options->last_event_id, err);
    return r < 0 ? r : request_query_id(request, "reader_id", &options->reader_id, err);
}

int events_reply(struct request *request, unsigned status, const struct guest_ref *guest,
                 const struct feed_options *options, json_t *command, struct error *err)
{
    struct process_stream *stream = arena_alloc(&request->arena, 1, sizeof(*stream));
    if (!stream)
        return error_no_memory(err);
    http_defer(request->http, clear_stream, stream);
    stream->command = json_incref(command);

    /* Nobody could write to the input of a command that an event stream starts. */
    if (options->session && options->session->command)
        options->session->command->open_stdin = false;
    int r = feed_open(guest, options, &stream->feed, err);
    return r < 0 ? r : sse_reply(request->http, status, stream_process, stream, err);
}

int events_refuse_pty(struct error *err)
{
    return field_refuse(err, "pty", "needs a WebSocket to start the command, or start:true");
}

int handle_session_events(struct request *request, struct error *err)
{
    struct feed_options options = { 0 };
    if (request_refuse_query_token(request, err) < 0 || events_parse_resume(request, &options, err) < 0)
        return -EINVAL;
    CLEANUP(attachment_clear) struct attachment attachment = { 0 };
    int r = request_attach(request, request_bearer(request), &attachment, err);
    if (r < 0)
        return r;

    const Bus__Session *session = attachment.session;
    if (session->kind == BUS__SESSION__KIND__FILE_WATCH)
        return watch_reply_events(request, &attachment, options.last_event_id, err);
    if (session->kind != BUS__SESSION__KIND__PROCESS)
        return error_refuse(err, ERROR_INVALID, "this kind of session has no event stream: use its attach.url");
    if (session->state == BUS__SESSION__STATE__PENDING && session->command && session->command->pty)
        return events_refuse_pty(err);
    options.process_id = session->id;
    options.session = session;
    return events_reply(request, 200, &attachment.guest, &options, NULL, err);
}

int handle_process_events(struct request *request, struct error *err)
{
    struct session_id id;
    struct feed_options options = { .process_id = id.text };
    bool follows = true;
    if (request_query_flag(request, "follow", &follows, err) < 0 || events_parse_resume(request, &options, err) < 0)
        return -EINVAL;
    options.is_snapshot = !follows;
    struct guest_ref guest;
    int r = request_process(request, &guest, &id, err);
    return r < 0 ? r : events_reply(request, 200, &guest, &options, NULL, err);
}

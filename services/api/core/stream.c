#include "services/api/core/stream.h"

/* The request names stream->id. */
static int stream_open(struct stream *stream, const struct guest_ref *guest, const char *prefix,
                       const Guest__Request *request, struct error *err)
{
    stream->guest = *guest;
    id_generate(prefix, stream->id);
    int r = guest_ask(&stream->guest, request, NO_DATA, deadline_in(GUEST_CALL_MS), NULL, err);
    if (r < 0)
        return r;
    return output_reader_new(&stream->guest, &(struct output_options){ .stream = stream->id }, &stream->reader, err);
}

int stream_watch(struct stream *stream, const struct guest_ref *guest, const char *path, bool recursive,
                 struct error *err)
{
    Guest__Watch watch = GUEST__WATCH__INIT;
    watch.stream = stream->id;
    watch.path = path;
    watch.recursive = recursive;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_WATCH;
    request.watch = &watch;
    return stream_open(stream, guest, "watch_", &request, err);
}

int stream_dial(struct stream *stream, const struct guest_ref *guest, uint32_t port, struct error *err)
{
    Guest__Dial dial = GUEST__DIAL__INIT;
    dial.stream = stream->id;
    dial.port = port;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_DIAL;
    request.dial = &dial;
    return stream_open(stream, guest, "port_", &request, err);
}

void stream_abandon(struct stream *stream)
{
    output_reader_freep(&stream->reader);
    stream->id[0] = '\0';
}

void stream_clear(struct stream *stream)
{
    output_reader_freep(&stream->reader);
    if (!stream->id[0])
        return;

    Guest__StreamRef ref = GUEST__STREAM_REF__INIT;
    ref.stream = stream->id;
    Guest__Request request = GUEST__REQUEST__INIT;
    request.call_case = GUEST__REQUEST__CALL_CLOSE;
    request.close = &ref;
    guest_tell(&stream->guest, &request);
    stream->id[0] = '\0';
}

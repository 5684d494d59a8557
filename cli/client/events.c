#include "cli/client/events.h"

#include "lib/text.h"

#include <inttypes.h>

int event_source_open(struct event_source *source, struct client *client, struct api_request request, uint64_t last_id,
                      struct error *err)
{
    char digits[24];
    (void)text_format(digits, sizeof digits, "%" PRIu64, last_id);
    request.headers[0] = (struct api_header){ "Accept", "text/event-stream" };
    request.headers[1] = (struct api_header){ "Last-Event-ID", last_id ? digits : NULL };
    return exchange_open(client, &request, &source->exchange, err);
}

int event_source_next(struct event_source *source, json_t **event, uint64_t *id, struct error *err)
{
    struct sse_event raw;
    int r = 0;
    *event = NULL;
    while ((r = sse_parser_next(&source->parser, &source->unparsed, &raw)) == -EAGAIN) {
        struct span bytes = { 0 };
        r = exchange_read(source->exchange, &bytes, err);
        if (r < 0 || bytes.size == 0)
            return r;
        source->unparsed = reader_of(bytes.data, bytes.size);
    }
    if (r < 0)
        return error_errno(err, r, "the server sent a malformed event stream");

    *id = raw.id;
    *event = json_loadb((const char *)raw.data.data, raw.data.size, 0, NULL);
    return *event ? 0 : error_set(err, -EPROTO, "the server sent an event that is not JSON");
}

void event_source_clear(struct event_source *source)
{
    exchange_freep(&source->exchange);
    sse_parser_clear(&source->parser);
}

/* The JSON events in one SSE reply. */
#pragma once

#include "cli/client/exchange.h"
#include "cli/client/sse.h"

/* Declare as `CLEANUP(event_source_clear) struct event_source source = { 0 };`. */
struct event_source {
    struct exchange *exchange;
    struct sse_parser parser;
    struct reader unparsed;
};

/* `last_id` is where to resume, or 0. The request's own headers are replaced. */
int event_source_open(struct event_source *source, struct client *client, struct api_request request, uint64_t last_id,
                      struct error *err);

/* Gives a NULL event at the orderly end of the reply, and an `id` of 0 for an event that has none. After -EINTR it
 * can go on. */
int event_source_next(struct event_source *source, json_t **event, uint64_t *id, struct error *err);
void event_source_clear(struct event_source *source);

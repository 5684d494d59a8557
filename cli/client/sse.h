/* A parser of server-sent events. It gives each event's data and ID: the API repeats the type in the data. */
#pragma once

#include "lib/buffer.h"
#include "lib/reader.h"

/* Of one line, and of one event's data. */
#define SSE_MAX_BYTES ((size_t)4 * 1024 * 1024)

/* Declare as `CLEANUP(sse_parser_clear) struct sse_parser parser = { 0 };`, one for each connection. */
struct sse_parser {
    struct buffer line;
    struct buffer data;
    uint64_t id;
    bool is_handed_out;
};

struct sse_event {
    struct span data; /* Lasts until the next call. */
    uint64_t id;      /* 0 if this event has none. */
};

/* Takes bytes up to the end of the next event; lines end in LF or CRLF. -EAGAIN: it took all and needs more.
 * -EMSGSIZE: over the limit. -EINVAL: an ID that is no number. */
int sse_parser_next(struct sse_parser *parser, struct reader *in, struct sse_event *out);
void sse_parser_clear(struct sse_parser *parser);

/* Parses the HTTP reply of a server in a guest, which is hostile. Interim replies and trailers are dropped. */
#pragma once

#include "services/api/http/http.h"

#include <http_parser.h>

/* Of the status line and the headers, with those of any interim replies. */
#define UPSTREAM_HEAD_MAX_BYTES ((size_t)16 * 1024)

struct upstream {
    bool has_head;       /* The next two are then set. */
    unsigned status;     /* 101, or 200 to 599. */
    uint64_t size_bytes; /* As declared, or HTTP_SIZE_UNKNOWN. */
    struct buffer body;  /* Decoded, for the owner to consume. After a 101, all that follows. */
    bool is_whole;

    http_parser parser;
    bool answers_head; /* The request's method was HEAD. */
    size_t head_bytes;
    struct buffer headers; /* Names and values in turn, each ending with NUL. */
    bool is_in_value;
};

/* Do not move it afterwards. */
void upstream_init(struct upstream *reply, bool answers_head);
void upstream_clear(struct upstream *reply);

/* No bytes means that the server has closed the connection. Fails with -EPROTO; do not feed it again. */
int upstream_feed(struct upstream *reply, struct span bytes, struct error *err);

/* Once there is a head. Names and values hold no NUL, but are otherwise as the guest sent them. */
int upstream_each_header(const struct upstream *reply, http_visit_fn *visit, void *context);

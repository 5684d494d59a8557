/* Server-sent events. */
#pragma once

#include "services/api/http/http.h"

#include <jansson.h>

/* A source that has had nothing to say for this long calls sse_keep_alive(). */
#define SSE_SILENCE_MS 15000

#define SSE_NO_ID (-1)

/* Whether the request's Accept header names text/event-stream. */
bool sse_is_wanted(const struct http_exchange *http);

int sse_reply(struct http_exchange *http, unsigned status, http_source_fn *source, void *context, struct error *err);

/* Appends one event, and takes the reference to `data`. Returns 0 or -ENOMEM, as it does when `data` is NULL. */
int sse_append(struct buffer *out, int64_t id, const char *type, json_t *data);

/* Appends a comment and returns what a source should: 1, or -ENOMEM. */
int sse_keep_alive(struct buffer *out);

/* The Connect protocol, in JSON. A stream's frame is a byte of flags, a big-endian length of four and a message. */
#pragma once

#include "lib/deadline.h"
#include "services/api/http/http.h"

#include <jansson.h>

#define CONNECT_STREAM_TYPE "application/connect+json"
#define CONNECT_MESSAGE_MAX_BYTES ((size_t)16 * 1024 * 1024)

bool connect_is_call(const struct http_exchange *http);
bool connect_is_stream(const struct http_exchange *http);

/* The call's time limit, or 0 for none. */
int connect_timeout_ms(const struct http_exchange *http, uint64_t *out, struct error *err);

/* When a stream that stays silent from now on is to send a keepalive. */
struct deadline connect_keepalive_due(const struct http_exchange *http);

/* Parses a client's next message. -EAGAIN: it is not whole, and nothing was consumed. */
int connect_frame_read(struct reader *in, json_t **out, struct error *err);

/* Takes the reference to `message`. Returns 0 or -ENOMEM, as it does when that is NULL. */
int connect_append(struct buffer *out, json_t *message);

/* The frame that every stream ends with. `failure` may be NULL. Returns 0, as a source does at its end, or -ENOMEM. */
int connect_append_end(struct buffer *out, const struct error *failure);

int connect_reply_stream(struct http_exchange *http, http_source_fn *source, void *context, struct error *err);

/* A unary call's {}. */
int connect_reply_empty(struct http_exchange *http, struct error *err);

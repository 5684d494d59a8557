/* One HTTP exchange. Everything here runs on the connection's own thread, which may block. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"
#include "lib/reader.h"

#include <stdbool.h>

#define HTTP_SIZE_UNKNOWN UINT64_MAX

struct http_exchange;

/* The request's text lasts as long as the exchange. What is absent is NULL. */
const char *http_method(const struct http_exchange *http);
const char *http_target(const struct http_exchange *http); /* The path and the query, as they were sent. */
const char *http_path(const struct http_exchange *http);   /* The path alone, not decoded. */
const char *http_header(const struct http_exchange *http, const char *name);

/* Decoded; "" for a name with no value. A NUL would cut the text short, so refuse a query that has one. */
const char *http_query(const struct http_exchange *http, const char *name);
bool http_query_has_nul(const struct http_exchange *http);

/* These stop at the first negative result and return it. */
typedef int http_visit_fn(void *context, const char *name, const char *value);
int http_each_header(const struct http_exchange *http, http_visit_fn *visit, void *context);
int http_each_query(const struct http_exchange *http, http_visit_fn *visit, void *context);

/* The size that the request declares for its body: 0 without one, HTTP_SIZE_UNKNOWN when it is chunked. */
uint64_t http_body_size(const struct http_exchange *http);

/* True if more of the body has arrived, so that a receiver's `take` will be called again without a wait. */
bool http_body_is_waiting(const struct http_exchange *http);

/* The client's socket, only to be polled for POLLRDHUP. */
int http_client_fd(const struct http_exchange *http);

/* Runs the function when the exchange ends, however it ends: the last one added runs first. A handler can add
 * HTTP_DEFERRED_MAX. This is how the contexts of receivers, sources and upgrades are freed. */
#define HTTP_DEFERRED_MAX 4
void http_defer(struct http_exchange *http, void (*run)(void *context), void *context);

/* Names the function that turns the error of a handler or a receiver into a reply. */
void http_on_error(struct http_exchange *http, void (*reply)(void *context, struct error *err), void *context);

/* The client's X-Request-Id or X-Correlation-Id, if that is plain text, or else a new one. */
const char *http_request_id(const struct http_exchange *http);

/* Has whichever reply is sent carry it. */
void http_show_request_id(struct http_exchange *http);

/* Whether the client came by TLS, to us or to a proxy in front of us. */
bool http_is_secure(const struct http_exchange *http);

/* Takes a body as it arrives. An error from either function becomes the reply; the rest of the body is dropped. */
struct http_receiver {
    int (*take)(void *context, struct span bytes, struct error *err);
    /* The body is whole: reply. It is not called if the client goes away first. */
    int (*finish)(void *context, struct error *err);
    /* The client may be silent for a day, not just a minute: its body is a conversation. */
    bool is_patient;
    /* It is gathered in memory as JSON, so it counts against the tenant's share and has a deadline as a whole. */
    bool is_gathered;
};

/* Call this instead of replying, and return 0. A body that nobody asks for is dropped. */
void http_receive(struct http_exchange *http, const struct http_receiver *receiver, void *context);

/* The replies below are sent once the handler has returned; a later one replaces an earlier one, with its headers.
 * `content_type` may be NULL. The bytes are copied. */
int http_reply(struct http_exchange *http, unsigned status, const char *content_type, const void *bytes, size_t size,
               struct error *err);

/* Appends the next part of a body to the empty `out`, waiting for it if need be, and is called again once the client
 * has taken that part. Returns 1 if more follows, 0 after the last part, or a negative errno to cut the connection. */
typedef int http_source_fn(void *context, struct buffer *out);

/* Each part is sent at once. With HTTP_SIZE_UNKNOWN the body is chunked. */
int http_reply_stream(struct http_exchange *http, unsigned status, const char *content_type, uint64_t size_bytes,
                      http_source_fn *source, void *context, struct error *err);

/* Has the non-blocking socket until it returns, and must not close it. `early` was read with the request's head. */
typedef void http_upgrade_fn(void *context, int fd, struct span early);

/* 101 with "Connection: Upgrade". The caller adds the Upgrade header. */
int http_reply_upgrade(struct http_exchange *http, http_upgrade_fn *run, void *context, struct error *err);

/* Adds to the reply that was just made. Fails for a name or a value that HTTP cannot carry. */
int http_add_header(struct http_exchange *http, const char *name, const char *value, struct error *err);

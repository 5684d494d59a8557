/* Cuts off a client that keeps its connection waiting. The library's own timeout cannot serve: it also counts the
 * time that a handler takes, and is the same for a request's head and for a stream that is meant to stay open. */
#pragma once

#include "lib/error.h"

#include <stdint.h>

enum http_patience {
    HTTP_PATIENCE_BRIEF, /* For a request's whole head, for each piece of a body, and for taking a whole reply. */
    HTTP_PATIENCE_LONG,  /* For each piece of a stream. */
    HTTP_PATIENCE_COUNT,
};

struct http_timeouts {
    struct alarm_clock *clocks[HTTP_PATIENCE_COUNT];
};

int http_timeouts_start(struct http_timeouts *timeouts, uint64_t brief_ms, struct error *err);

struct http_client;

/* NULL without memory. The socket must stay open until the client is freed. */
struct http_client *http_client_new(const struct http_timeouts *timeouts, int fd);
void http_client_free(struct http_client *client);

/* It is the client's turn, from now until the next of these calls. */
void http_client_await(struct http_client *client, enum http_patience patience);

/* It is our turn. */
void http_client_serve(struct http_client *client);

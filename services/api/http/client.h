/* Cuts off a client that keeps its connection waiting. The library's own timeout cannot serve: it also counts the
 * time that a handler takes, and is the same for a request's head and for a stream that is meant to stay open. */
#pragma once

#include "lib/error.h"

#include <stdatomic.h>
#include <stdint.h>

enum http_patience {
    HTTP_PATIENCE_IDLE,  /* As brief, for one with no tenant's request open. It may have to make room for another. */
    HTTP_PATIENCE_BRIEF, /* For each piece of a body, and for taking a whole reply. */
    HTTP_PATIENCE_LONG,  /* For each piece of a stream. */
    HTTP_PATIENCE_COUNT,
};

struct http_clients {
    struct alarm_clock *clocks[HTTP_PATIENCE_COUNT];
    unsigned count_max;
    atomic_uint count; /* Of those that have not been cut off. */
};

int http_clients_start(struct http_clients *clients, unsigned count_max, uint64_t brief_ms, struct error *err);

struct http_client;

/* Starts as idle. If there are too many it cuts off the one that has been idle longest, so that connections which do
 * nothing cannot keep others out. NULL if none is idle, or without memory. The socket must stay open until the client
 * is freed. */
struct http_client *http_client_new(struct http_clients *clients, int fd);
void http_client_free(struct http_client *client);

/* It is the client's turn, from now until the next of these calls. */
void http_client_await(struct http_client *client, enum http_patience patience);

/* It is our turn. */
void http_client_serve(struct http_client *client);

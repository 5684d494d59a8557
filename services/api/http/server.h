/* The HTTP/1.1 server: libmicrohttpd, with a small-stacked thread for each connection. */
#pragma once

#include "lib/deadline.h"
#include "services/api/http/http.h"

struct http_server_options {
    int listen_fd;
    struct certificate *certificate; /* NULL for plain HTTP. */
    unsigned connections_max;        /* One more takes the place of the longest idle, or else is closed. */
    uint64_t client_timeout_ms;
    /* Runs when a request's head has arrived. It replies, calls http_receive(), or returns an error. */
    int (*handle)(void *context, struct http_exchange *http, struct error *err);
    void *context;
};

/* The server lasts as long as the process. */
int http_server_start(const struct http_server_options *options, struct error *err);

/* Accepts no more connections, and waits for the requests that are under way. It does not wait for open-ended streams,
 * which their clients resume. */
void http_server_stop(struct deadline deadline);

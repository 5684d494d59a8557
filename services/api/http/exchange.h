/* An exchange as the server sees it. */
#pragma once

#include "lib/deadline.h"
#include "lib/log.h"
#include "services/api/core/ticket.h"
#include "services/api/http/http.h"

#include <microhttpd.h>

struct http_exchange {
    struct MHD_Connection *connection;
    struct http_client *client;
    struct ticket ticket;
    const char *method;
    char *target, *path;
    char request_id[REQUEST_ID_SIZE];
    bool shows_request_id;
    bool is_secure;
    bool is_awaited; /* A server that is stopping waits for it. */
    uint64_t began_us;

    void (*reply_error)(void *context, struct error *err);
    void *error_context;

    const struct http_receiver *receiver; /* NULL while a body is being dropped. */
    void *receiver_context;
    size_t body_held_bytes, reply_held_bytes; /* On the ticket. */
    struct deadline body_until;               /* For one that is gathered, or dropped. */
    bool is_cut_short;                        /* The reply went out before the body was read. */

    unsigned status;
    struct MHD_Response *response;
    http_source_fn *source;
    http_upgrade_fn *upgrade;
    void *reply_context;
    struct buffer part; /* What the source has given and the client has not taken. */
    bool source_has_ended;
    bool is_open_ended;

    struct http_deferred {
        void (*run)(void *context);
        void *context;
    } deferred[HTTP_DEFERRED_MAX + 1]; /* One more, for the router. */
    size_t deferred_count;
};

/* NULL without memory. */
struct http_exchange *http_exchange_new(struct MHD_Connection *connection, struct http_client *client,
                                        const char *target);
void http_exchange_free(struct http_exchange *http);

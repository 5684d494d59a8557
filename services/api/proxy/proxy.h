/* Serves a request, already admitted, from a port in a guest. */
#pragma once

#include "services/api/core/tunnel.h"
#include "services/api/proxy/upstream.h"

struct proxy_target {
    struct guest_ref guest;
    struct tunnel_options tunnel;
};

/* Adds the guest's headers, or some of them, to the reply that was just made. -EPROTO if it may not be passed on. */
typedef int proxy_headers_fn(struct http_exchange *http, uint32_t port, const struct upstream *reply,
                             struct error *err);

/* Ends a request's head. Each request has a connection of its own. Returns 0 or -ENOMEM. */
int proxy_append_framing(const struct http_exchange *http, struct buffer *out);

/* Passes the request on as HTTP, a WebSocket's upgrade too, under the head that the caller has written for it. */
int proxy_http(struct http_exchange *http, const struct proxy_target *target, const struct buffer *head,
               proxy_headers_fn *add_headers, struct error *err);

/* Answers a WebSocket's upgrade, and carries the port's raw bytes in it. */
int proxy_tcp(struct http_exchange *http, const struct proxy_target *target, bool half_close, struct error *err);

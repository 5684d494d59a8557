/* The heads of a proxied exchange: the request as the guest gets it, and the reply as the client does. */
#pragma once

#include "services/api/http/http.h"
#include "services/api/proxy/upstream.h"

/* What follows the first "/proxy" in the request's target: "", or a path, a query or both. */
const char *head_inner_target(const struct http_exchange *http);

/* Refuses a request that would show the guest a credential, or that could not be passed on as it is. */
int head_write_request(const struct http_exchange *http, uint32_t port, struct buffer *out, struct error *err);

/* Adds to the reply that was just made. -EPROTO if the guest's may not be passed on. */
int head_add_reply_headers(struct http_exchange *http, uint32_t port, const struct upstream *reply, struct error *err);

/* The opening handshake of a WebSocket. */
#pragma once

#include "services/api/http/http.h"

#define HANDSHAKE_PROTOCOL_HEADER "Sec-WebSocket-Protocol"

bool handshake_is_requested(const struct http_exchange *http);

/* Refuses a request that handshake_accept() could not answer. */
int handshake_check(const struct http_exchange *http, struct error *err);

/* Replies 101. `protocol` is one that the client offered, or "". */
int handshake_accept(struct http_exchange *http, const char *protocol, http_upgrade_fn *run, void *context,
                     struct error *err);

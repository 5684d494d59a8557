/* Access tokens for OAuth2 client credentials. The client's own secret never leaves the broker but for its token
 * server. */
#pragma once

#include "lib/reader.h"
#include "proto/broker.pb-c.h"
#include "services/credbroker/memo.h"
#include "services/credbroker/outbound.h"

#define TOKEN_SIZE 8193

/* A kept token while it has life left, or else a new one. Any failure is ERROR_UNAVAILABLE. */
int oauth_token(const struct outbound *outbound, struct memo *tokens, const Bus__Secret *secret,
                const Bus__OAuth2Client *client, char out[TOKEN_SIZE], struct error *err);

/* Reads the server's JSON. No I/O. */
int token_reply_parse(struct span reply, char out[TOKEN_SIZE], uint64_t *life_ms, struct error *err);

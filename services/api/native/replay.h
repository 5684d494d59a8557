/* The Idempotency-Key header: what a request records for its duplicates, and what they get. See enum route_replay. */
#pragma once

#include "services/api/native/request.h"

/* Gives NULL without the header. */
int replay_key(const struct request *request, const char **out, struct error *err);

/* Stakes the request's claim under its key, if it has one. `parsed` stands for the body, or is NULL. */
int replay_stake(struct request *request, const ProtobufCMessage *parsed, struct error *err);

/* Whether an earlier request with this key is known to have acted. */
bool replay_has_acted(const struct request *request);

/* Records that the request has acted, and its reply unless `body` is NULL. */
void replay_settle(struct request *request, unsigned status, const json_t *body);

/* Runs the route's handler, or answers for it with the first request's reply. */
int replay_dispatch(struct request *request, struct error *err);

/* For a handler whose operation does all or nothing. If it failed for want of room, which the client is told to try
 * again, this frees the key: a repeat would get that operation's failure for ever. Returns `code`. */
int replay_allow_retry(struct request *request, int code, const struct error *err);

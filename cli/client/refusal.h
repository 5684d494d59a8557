/* The API's errors, turned into ours with the fix added. Those that may pass are ERROR_UNAVAILABLE or ERROR_RATE. */
#pragma once

#include "lib/error.h"

#include <jansson.h>

/* All return a negative errno. `body` is in either of the API's two shapes, or anything else, or NULL. */
int refusal_of_reply(const char *url, long status, const json_t *body, struct error *err);

/* An `error` event in a stream. */
int refusal_of_event(const json_t *event, struct error *err);

int refusal_of_operation(const json_t *operation, struct error *err);

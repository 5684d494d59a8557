/* The JSON frames that the server sends on an attached WebSocket. All return 0 or -ENOMEM. */
#pragma once

#include "lib/error.h"
#include "services/api/http/websocket.h"

#include <jansson.h>

/* Takes the reference to `event`, which is NULL if memory ran out. */
int answer_event(struct websocket *socket, json_t *event);

/* `type` is input_accepted or control_accepted. */
int answer_accepted(struct websocket *socket, const char *type, uint64_t seq);

/* An `error` frame with the error's text and details, under one of the WebSocket's own codes. */
int answer_error(struct websocket *socket, const char *code, const struct error *err);
int answer_refusal(struct websocket *socket, const char *code, enum error_kind kind, const char *message);

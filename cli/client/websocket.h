/* A WebSocket to the API, for a poll loop. libcurl connects, wslay frames, and nothing blocks once it is open. */
#pragma once

#include "cli/client/client.h"
#include "lib/reader.h"

#include <poll.h>

#define WEBSOCKET_MESSAGE_MAX_BYTES ((size_t)4 * 1024 * 1024)

struct websocket;

/* The client outlives the socket. The API's refusals become errors. */
int websocket_open(struct client *client, const char *path, struct websocket **out, struct error *err);

/* Says goodbye if that takes no waiting. */
void websocket_freep(struct websocket **socket);

/* Queues a message, and sends what it can. The caller bounds the queue, by websocket_unsent_bytes(). */
int websocket_send(struct websocket *socket, bool is_text, struct span message, struct error *err);
int websocket_flush(struct websocket *socket, struct error *err);
size_t websocket_unsent_bytes(const struct websocket *socket);

/* The next message, which lasts until the next call. -EAGAIN: there is none yet, and only then may the caller poll
 * for more. -ESHUTDOWN: the server has closed in good order. A broken connection is ERROR_UNAVAILABLE. */
int websocket_receive(struct websocket *socket, struct span *out, struct error *err);

struct pollfd websocket_pollfd(const struct websocket *socket, bool wants_messages);

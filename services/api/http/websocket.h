/* The server's side of the WebSocket protocol (RFC 6455), from wslay: bytes in, bytes out, and no I/O. */
#pragma once

#include "lib/buffer.h"
#include "lib/reader.h"

#include <wslay/wslay.h>

/* A message arrives in parts of any size, and then as one empty part with `is_end`. */
struct websocket_part {
    struct span bytes;
    bool is_text;
    bool is_end;
};

/* Returns 0, or a negative errno for websocket_feed() to return. It may send and close. */
typedef int websocket_take_fn(void *context, struct websocket_part part);

struct websocket;

/* Every frame for the client is appended to `out`, answers to pings and to a Close among them. NULL without memory. */
struct websocket *websocket_new(struct buffer *out, websocket_take_fn *take, void *context);
void websocket_freep(struct websocket **socket);

/* Parses what the client has sent. `socket` is a struct websocket, so that this is a peer_take_fn. */
int websocket_feed(void *socket, struct span bytes);

/* Each is one whole message. After a Close they do nothing. They return 0 or -ENOMEM. */
int websocket_send_text(struct websocket *socket, struct span text);
int websocket_send_binary(struct websocket *socket, struct span bytes);

/* The reason is cut to fit. */
void websocket_close(struct websocket *socket, enum wslay_status_code code, const char *reason);

/* False once either side has sent Close, or the client has broken the protocol. */
bool websocket_is_open(const struct websocket *socket);

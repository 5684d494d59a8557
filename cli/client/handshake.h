/* The client's side of the HTTP exchange that opens a WebSocket (RFC 6455, section 4.1). It does no I/O. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"

#include <http_parser.h>
#include <stdbool.h>

/* Declare as `CLEANUP(handshake_clear) struct handshake handshake = { 0 };`. */
struct handshake {
    const char *url;
    http_parser parser;
    struct buffer proof; /* The Sec-WebSocket-Accept that the server owes. */
    struct buffer name, value, body;
    bool is_proved;
    bool is_complete;
};

/* Appends the request to `out`. `url` is the server's, and outlives the handshake. */
int handshake_begin(struct handshake *handshake, const char *url, const char *key, const char *path, struct buffer *out,
                    struct error *err);

/* Consumes the reply's bytes from `in`, and leaves the frames that follow. Call it until it fails or is complete. */
int handshake_take(struct handshake *handshake, struct buffer *in, struct error *err);
void handshake_clear(struct handshake *handshake);

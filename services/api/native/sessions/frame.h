/* The JSON frames that a client sends on an attached WebSocket. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"
#include "services/api/http/credential.h"

#define CLIENT_FRAME_MAX_BYTES ((size_t)2 * 1024 * 1024)

enum client_frame_type {
    CLIENT_ATTACH,
    CLIENT_INPUT,
    CLIENT_SIGNAL,
    CLIENT_CLOSE_STDIN,
    CLIENT_HEARTBEAT,
    CLIENT_RESIZE,
    CLIENT_CLOSE,
};

/* Declare as `CLEANUP(client_frame_clear) struct client_frame frame = { 0 };`. */
struct client_frame {
    enum client_frame_type type;
    uint64_t seq;
    char token[CREDENTIAL_SIZE];
    struct buffer data;
    uint32_t signal;
    uint32_t cols, rows;
};

/* A frame that is refused still has its type, if it named one. */
int client_frame_parse(struct span text, struct client_frame *frame, struct error *err);
void client_frame_clear(struct client_frame *frame);

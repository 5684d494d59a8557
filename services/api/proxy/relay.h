/* Moves bytes between an upgraded client and a tunnel, until either has gone. */
#pragma once

#include "services/api/core/tunnel.h"

enum relay_framing {
    RELAY_RAW,      /* The bytes as they are. The guest's server is the other end of the client's WebSocket. */
    RELAY_MESSAGES, /* Binary WebSocket messages. The server's end of file closes the socket. */
    RELAY_HALVES,   /* The same, but an empty message ends one direction, and the socket closes once both have. */
};

/* `fd` and `early` are as http_upgrade_fn is given them. */
void relay_run(struct tunnel *tunnel, enum relay_framing framing, int fd, struct span early);

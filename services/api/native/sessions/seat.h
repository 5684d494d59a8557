/* One writer at a time: which socket of this API instance may type into a session. */
#pragma once

#include "lib/id.h"

#include <stdint.h>
#include <sys/queue.h>

struct seat {
    struct session_id session;
    uint64_t input_id;
    int fd;

    bool is_taken;
    LIST_ENTRY(seat) link;
};

/* Takes the seat that the first three fields describe. A holder with the same input_id is the same client, on a
 * connection that it has given up, and is hung up on. False if another still has it after a moment's grace. */
bool seat_take(struct seat *seat);

/* Does nothing unless it is taken. Call it before the socket is closed. */
void seat_leave(struct seat *seat);

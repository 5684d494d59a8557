/* The client's socket after an upgrade. Only peer_wait() and peer_part() block. */
#pragma once

#include "lib/buffer.h"
#include "lib/reader.h"
#include "services/api/core/waitset.h"

/* Gets what the client has sent, and returns 0 or a negative errno. */
typedef int peer_take_fn(void *context, struct span bytes);

struct peer {
    int fd;
    struct span early;
    struct buffer out; /* Waiting to be sent. The owner bounds it. */
    bool has_ended;    /* The client will send no more. */
};

/* As http_upgrade_fn is given them. */
struct peer peer_of(int fd, struct span early);

/* Sends what it can, waits for the socket or the set, and passes on a bounded amount of input unless `take` is NULL.
 * -ECONNRESET: the socket has failed, or has been closed while its input is not wanted. */
int peer_wait(struct peer *peer, struct waitset *set, peer_take_fn *take, void *context);

/* Sends the rest, says goodbye and frees the buffer. */
void peer_part(struct peer *peer);

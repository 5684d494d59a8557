/* A TCP connection to a port on a guest's loopback, through the daemon's channel. Each direction ends by itself. */
#pragma once

#include "lib/buffer.h"
#include "services/api/core/input.h"
#include "services/api/core/stream.h"
#include "services/api/core/waitset.h"

struct tunnel_options {
    uint32_t port;
    /* Optional. While bytes flow it is asked about once a second, and its error ends the tunnel. */
    int (*still_allowed)(void *context, struct error *err);
    void *context;
};

/* Declare as `CLEANUP(tunnel_clear) struct tunnel tunnel = { 0 };`. */
struct tunnel {
    struct buffer received; /* For the owner to consume. */
    bool has_ended;         /* Nothing will be added to `received`. */
    bool is_sending;        /* At the last step the guest had not yet taken all that was sent. */

    struct tunnel_options options;
    struct stream stream;
    struct input_writer *writer; /* NULL once the server takes no more. */
    struct deadline allowed_until;
};

/* -ECONNREFUSED if nothing listens on the port. */
int tunnel_open(struct tunnel *tunnel, const struct guest_ref *guest, const struct tunnel_options *options,
                struct error *err);
void tunnel_clear(struct tunnel *tunnel);

/* Only queues: take no more from the client while there is no room. What the server no longer takes is dropped, since
 * it may have answered all the same. */
int tunnel_send(struct tunnel *tunnel, struct span bytes, struct error *err);
bool tunnel_has_room(const struct tunnel *tunnel);
void tunnel_send_end(struct tunnel *tunnel);

/* Goes on sending, and receiving while `received` is below the limit. Adds to the set what it then waits for. */
int tunnel_step(struct tunnel *tunnel, size_t limit_bytes, struct waitset *set, struct error *err);

/* For an owner who goes away without waiting for the set: the connection is kept for it until its next step. */
void tunnel_leave(struct tunnel *tunnel);

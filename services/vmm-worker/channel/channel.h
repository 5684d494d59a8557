/* Calls to one guest's daemon. A channel outlives its connections: calls wait while there is none, and those still
 * unanswered are sent again on the next. All functions may be used from any thread, and none waits for a guest
 * unless it takes a deadline. */
#pragma once

#include "lib/deadline.h"
#include "lib/error.h"
#include "lib/reader.h"
#include "proto/guest.pb-c.h"

struct channel;

/* NULL without memory. */
struct channel *channel_new(void);

/* Calls that are still waiting fail with ERROR_NOT_FOUND. Nobody else may be using the channel. */
void channel_freep(struct channel **channel);

/* Takes the socket, in place of any before it, and returns when the daemon has answered the handshake. */
int channel_connect(struct channel *channel, int fd, struct deadline deadline, struct error *err);
void channel_disconnect(struct channel *channel);

/* Hands a connection with no call under way to another channel, with no round trip to the guest. */
int channel_move(struct channel *from, struct channel *to, struct error *err);

/* Calls `notify` when the other end closes or breaks a connection. It runs with no lock held and must not block.
 * Set it before the first connection. */
void channel_on_break(struct channel *channel, void (*notify)(void *context), void *context);

/* False too once the other end has closed the connection. */
bool channel_is_connected(struct channel *channel);

/* Clients' calls go out only while the gate is open. It starts shut, and a disconnection shuts it, so that the
 * worker can refresh a guest before any client reaches it. */
void channel_set_gate(struct channel *channel, bool is_open);

/* Meanwhile nothing is read from the guest and no call times out, so it must be brief, and make no call of its own. */
void channel_hold_replies(struct channel *channel, bool holds);

/* Gets the guest's reply, or else `failure`. It runs once, on any thread, with no lock held, and must not block. */
typedef void channel_done_fn(void *context, struct span message, struct span data, const struct error *failure);

struct channel_call {
    struct span message;
    struct span data;
    const char *label; /* For channel_fail(), or NULL. At most ID_SIZE - 1 bytes. */
    struct deadline deadline;
    channel_done_fn *done;
    void *context;
};

/* Queues a client's call, copying its bytes. It is refused with ERROR_RATE when too much already waits for this
 * guest; `done` is then not called. */
int channel_relay(struct channel *channel, const struct channel_call *call, struct error *err);

/* Fails clients' waiting calls with that label, or all of them for NULL. */
void channel_fail(struct channel *channel, const char *label, const struct error *failure);

/* Fails those that a guest may have acted on. Another guest would not know them for repeats, and would act again. */
void channel_fail_sent(struct channel *channel, const struct error *failure);

/* Makes a call of the worker's own, which passes the gate, and waits. It fails at once without a connection. The
 * guest's failure becomes the error. `reply`, for message_free(), may be NULL. */
int channel_ask(struct channel *channel, const Guest__Request *request, Guest__Reply **reply, struct deadline deadline,
                struct error *err);

/* One end of a connection, plain or TLS, with a bounded buffer each way. Nothing here waits: each call does what it
 * can and returns whether anything moved, and `wake` is called when more may be possible. */
#pragma once

#include "lib/buffer.h"
#include "lib/error.h"
#include "lib/reader.h"

#include <event2/event.h>
#include <openssl/ssl.h>

#define PEER_BUFFER_BYTES ((size_t)64 * 1024)

struct peer {
    int fd; /* -1 when closed. */
    SSL *tls;
    struct event *event;
    void (*wake)(void *context);
    void *context;
    struct buffer in;
    struct buffer out;
    bool may_read;   /* Events come only on an edge, so we remember. */
    bool is_closing; /* The other side has hung up, though there may be more to read. */
    bool has_ended;  /* Nothing will follow what is in `in`. */
    bool has_failed; /* Reset or broken. It has ended too, and what is written is dropped. */
    bool is_shut;
};

/* Takes the descriptor, also on failure. */
int peer_open(struct peer *peer, struct event_base *events, int fd, void (*wake)(void *context), void *context);

/* With `resets`, the other side sees a failure rather than an end. */
void peer_close(struct peer *peer, bool resets);

/* Takes the session, which may be NULL for a failure to make one. Then call peer_handshake() until it gives 1. */
void peer_start_tls(struct peer *peer, SSL *tls);
int peer_handshake(struct peer *peer, struct error *err);

/* Looks at what has arrived and leaves it there. */
struct span peer_peek(struct peer *peer, uint8_t *room, size_t size);

bool peer_fill(struct peer *peer);
bool peer_is_full(const struct peer *peer);

/* Writing always succeeds, so ask first whether there is room. */
bool peer_has_room(const struct peer *peer);
void peer_write(struct peer *peer, const void *bytes, size_t size);
bool peer_flush(struct peer *peer);

/* Ends the output, if all of it has gone. */
bool peer_shut(struct peer *peer);

/* Gives back the memory of empty buffers. */
void peer_trim(struct peer *peer);

/* The host's end of one connection to a daemon: its socket and its framing. Nothing here blocks or locks. */
#pragma once

#include "lib/buffer.h"
#include "lib/deadline.h"
#include "lib/frame.h"

/* A buffer larger than this is given back once it is empty. */
#define LINK_SMALL_BYTES ((size_t)32 * 1024)

struct link {
    int fd; /* -1 when closed. */
    uint64_t id;
    bool is_synced; /* The daemon has answered the greeting. */
    uint64_t last_call;
    struct buffer out;
};

/* Kept apart from the link, so that its reader can use the bytes while others close or replace the link. */
struct link_input {
    uint64_t link_id;
    struct buffer bytes;
    uint64_t waste_paid_until_us;
};

/* Takes the descriptor. */
void link_open(struct link *link, int fd);
void link_close(struct link *link);

/* With `is_padded`, enough filler goes first to complete any frame that was cut. */
void link_queue_greeting(struct link *link, bool is_padded);

/* Returns the call's number, which is never 0. */
uint64_t link_queue_call(struct link *link, struct span message, struct span data);

/* True if the link is open and all that was queued has been sent. */
bool link_flush(struct link *link);

/* Appends what has arrived, after dropping what another link left. False once the connection has ended. */
bool link_receive(struct link *link, struct link_input *input);

/* Reading is the host's work, outside the VM's cgroup. So what answers no call is read at 2 MiB/s after the first 8
 * MiB, which is more than a cut connection or abandoned calls leave. Each such frame counts as 512 bytes more. */
void link_note_waste(struct link_input *input, size_t size_bytes, size_t frame_count);

/* When it may be read again. */
struct deadline link_rests_until(const struct link_input *input);

void link_trim(struct link *link, struct link_input *input);

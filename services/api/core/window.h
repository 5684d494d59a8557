/* The reads or writes of one file transfer that are in flight, oldest first. With several under way the guest works on
 * one while the others cross the bus. */
#pragma once

#include "lib/buffer.h"
#include "services/api/core/guest.h"

#define WINDOW_CALLS 4

struct window_call {
    uint64_t offset;
    uint32_t read_bytes; /* 0 for a write. */
    struct buffer data;  /* Of a write. */
    struct guest_pending *pending;
};

/* Zero it, then set the first two fields. Do not move it. */
struct window {
    struct guest_ref guest;
    uint64_t handle;
    struct window_call calls[WINDOW_CALLS];
    size_t first, count;
    size_t held_bytes;
};

/* Takes memory for a full window from the tenant's share, until it is closed. */
int window_hold(struct window *window, struct error *err);

/* The call after the newest, to be filled in and started. The window must not be full. */
struct window_call *window_next(struct window *window);
int window_start(struct window *window, struct error *err);

/* Waits for the oldest call and removes it. `out` may be NULL. */
int window_finish(struct window *window, struct guest_answer *out, struct error *err);

/* Abandons the calls, and closes the handle unless it is 0. What was written to it is dropped. */
void window_close(struct window *window);

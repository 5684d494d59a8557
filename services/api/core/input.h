/* Writes to a guest's stream, a command's input or a tunnel, with no byte lost or repeated.
 * New bytes are a use of the sandbox. Waiting for the guest to make room for them is not. */
#pragma once

#include "services/api/core/guest.h"

struct input_writer;

int input_writer_new(const struct guest_ref *guest, const char *stream, struct input_writer **out, struct error *err);

/* Drops what the guest has not taken, and leaves its input open. */
void input_writer_freep(struct input_writer **writer);

/* Before the first put: carries on as an earlier writer, whose byte at `offset` is the next to be put. The guest skips
 * what it has taken from that writer already. */
void input_writer_resume(struct input_writer *writer, uint64_t id, uint64_t offset);

/* Only queues. The caller bounds the queue, by taking no more from its client while a chunk or so is waiting.
 * Putting no bytes still makes a call, which finds out whether the stream takes input. */
int input_writer_put(struct input_writer *writer, struct span bytes, struct error *err);
size_t input_writer_queued(const struct input_writer *writer);

/* Queues the end of the input. */
void input_writer_close(struct input_writer *writer);

/* 0 once the guest has taken all that is queued, else -EINPROGRESS. -EEXIST: the input is closed or the process has
 * ended. Do not step after an error. */
int input_writer_step(struct input_writer *writer, struct error *err);

/* Valid after a step that gave -EINPROGRESS. */
struct wakeup input_writer_wakeup(const struct input_writer *writer);

/* Steps until the guest has taken everything, or the client hangs up. */
int input_writer_flush(struct input_writer *writer, struct error *err);

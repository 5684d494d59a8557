/* Reads a guest's stream in order: a command's output, a tunnel, or a watch's events.
 *
 * The first read is answered at once, even with nothing, and is a use of the sandbox unless the reference is passive.
 * Later reads are passive and wait for as long as it takes. While the owner is away feeding a slow client, the reader's
 * hold is renewed for it; so step a reader only when there is room for what it gives. */
#pragma once

#include "services/api/core/guest.h"

/* A place in a stream. Epoch 0 is whichever the stream has. */
struct output_position {
    uint32_t epoch;
    uint64_t offset;
};

/* What fits in an event ID below 2^53. A guest that goes beyond them is refused. */
#define OUTPUT_OFFSET_BITS 40
#define OUTPUT_EPOCH_BITS 13

struct output_options {
    const char *stream;
    struct output_position from;
    uint64_t reader_id;          /* To take over the hold of an earlier reader, whose API may have died; or 0. */
    const Guest__Command *spawn; /* If set, the first read also starts this command. It is copied. */
    bool collects;               /* As Read.collect. Even the first read then waits. */
    bool is_snapshot;            /* No read waits: one that gives nothing has reached the present end. */
};

/* One reply, checked: it starts where the last one ended unless `output->gap` is set, its chunks partition the data,
 * its enums are in range, and it holds no more than was asked for. It lasts until the next step or wait. */
struct output_batch {
    const Guest__Output *output;
    struct span data;
};

struct output_reader;

int output_reader_new(const struct guest_ref *guest, const struct output_options *options, struct output_reader **out,
                      struct error *err);

/* Gives up the hold. */
void output_reader_freep(struct output_reader **reader);

/* 0 with a batch, or -EINPROGRESS. Do not step after an error, or after a batch that has `ended`. */
int output_reader_step(struct output_reader *reader, struct output_batch *out, struct error *err);

/* Valid after a step that gave -EINPROGRESS. */
struct wakeup output_reader_wakeup(const struct output_reader *reader);

/* For an owner who goes to feed a slow client while a read is under way: the hold is renewed until the next step. */
void output_reader_leave(struct output_reader *reader);

/* Steps until there is a batch. At `until` it gives -EINPROGRESS, and can be called again. */
int output_reader_wait(struct output_reader *reader, struct deadline until, struct output_batch *out,
                       struct error *err);

/* The check behind output_batch. `expected` is where the read asked to start. */
int output_check(const Guest__Output *output, size_t data_size, struct output_position expected, struct error *err);

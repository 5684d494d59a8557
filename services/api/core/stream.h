/* A guest's stream that one client has to itself: a watch or a tunnel. */
#pragma once

#include "services/api/core/output.h"

/* Declare as `CLEANUP(stream_clear) struct stream stream = { 0 };`. */
struct stream {
    struct guest_ref guest;
    char id[ID_SIZE];
    struct output_reader *reader;
};

/* The reader gives batches of `events`, for what happens from now on. */
int stream_watch(struct stream *stream, const struct guest_ref *guest, const char *path, bool recursive,
                 struct error *err);

/* Connects to a TCP port on the guest's loopback. -ECONNREFUSED if nothing listens there. */
int stream_dial(struct stream *stream, const struct guest_ref *guest, uint32_t port, struct error *err);

/* Leaves it open in the guest, which drops it once nobody has read it for some minutes. */
void stream_abandon(struct stream *stream);

/* Also ends it in the guest. */
void stream_clear(struct stream *stream);

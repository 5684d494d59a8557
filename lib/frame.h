/* Frames on the byte stream between a worker and berth-daemon. Integers are little-endian.
 *
 *   magic:4  type:4  link:8  call:8  message_size:4  data_size:4  message  data  link:8
 *
 * The stream has no connection boundaries and may be cut at any byte. So the host picks a random `link` for each
 * connection and sends only SYNC frames and padding until the guest answers with a SYNC of that link. A frame that
 * was cut takes its missing bytes from those, fails the check of its trailer, and is dropped whole: the guest never
 * searches a payload for frames. A guest that sees a new link drops the replies it owes, even half of one. */
#pragma once

#include "lib/reader.h"

#include <stdint.h>

#define FRAME_HEADER_BYTES 32
#define FRAME_TRAILER_BYTES 8
/* The message and the data together. A command with the largest arguments and environment fits. */
#define FRAME_PAYLOAD_MAX_BYTES ((size_t)512 * 1024)
#define FRAME_MAX_BYTES (FRAME_HEADER_BYTES + FRAME_PAYLOAD_MAX_BYTES + FRAME_TRAILER_BYTES)

enum frame_type {
    FRAME_SYNC = 1,  /* Both ways, with no payload. `call` is the sender's protocol version. */
    FRAME_CALL = 2,  /* To the guest. The message is a guest.Request. */
    FRAME_REPLY = 3, /* To the host, with the `call` that it answers. The message is a guest.Reply. */
};

struct frame {
    enum frame_type type;
    uint64_t link;
    uint64_t call;
    struct span message;
    struct span data;
};

/* Finds the next frame of `link`, or a SYNC of any link, and passes over all else. Its spans point into `in`.
 * -EAGAIN: there is none yet; `in` has moved past the bytes that cannot be part of one. */
int frame_read(struct reader *in, uint64_t link, struct frame *out);

/* These use only the sizes of the spans. The caller sends the header, the message, the data and the trailer. */
void frame_write_header(const struct frame *frame, uint8_t out[FRAME_HEADER_BYTES]);
void frame_write_trailer(const struct frame *frame, uint8_t out[FRAME_TRAILER_BYTES]);

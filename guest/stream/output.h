/* The replies to reads of a feed. */
#pragma once

#include "guest/stream/feed.h"

/* The Read of a Read or Spawn call. A Spawn may have none. */
const Guest__Read *output_read_of(const struct call *call);

/* The offset that the read asks for, or 0 if it is not one of this feed's. */
uint64_t output_offset_of(const struct feed *feed, const Guest__Read *read);

/* False if the read would rather wait. */
bool output_is_ready(const struct feed *feed, const Guest__Read *read);

struct output_sent {
    uint64_t offset;
    bool has_ended;
};

/* Answers the call with what there is. */
struct output_sent output_send(const struct feed *feed, struct call *call);

/* Answers a Spawn that has no Read. */
void output_send_start(const struct feed *feed, struct call *call);

/* Answers with an Output that is filled in. */
void output_reply(struct call *call, Guest__Output *output, const struct span *data, size_t data_count);

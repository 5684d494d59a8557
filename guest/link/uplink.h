/* The guest's end of the byte stream to the worker (lib/frame.h), over virtio-serial or vsock. */
#pragma once

#include "lib/error.h"
#include "lib/frame.h"

/* The most spans that one reply's data may have. */
#define UPLINK_SPANS_MAX 128

/* Gets each FRAME_CALL. Its spans last until it returns. */
typedef void uplink_call_fn(const struct frame *frame);

int uplink_open(uplink_call_fn *on_call, struct error *err);

/* Sends or queues a reply, unless its link is a past one. */
void uplink_reply(uint64_t link, uint64_t call, struct span message, const struct span *data, size_t data_count);

/* For how long the host has been able to reach the guest without a break; 0 while it cannot. */
uint64_t uplink_steady_ms(void);

/* Records a break that the stream did not show: a pause. */
void uplink_note_break(void);

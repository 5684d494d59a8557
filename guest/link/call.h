/* One call from the host, from its frame to its reply. Every way of answering frees it. */
#pragma once

#include "guest/core/loop.h"
#include "lib/error.h"
#include "lib/frame.h"
#include "proto/guest.pb-c.h"

/* What a reply's repeated field may take up, leaving room for the rest. */
#define CALL_LIST_MAX_BYTES (FRAME_PAYLOAD_MAX_BYTES - 1024)
/* What an entry of such a field takes beside its own size. */
#define CALL_LIST_ENTRY_BYTES 4

TAILQ_HEAD(call_queue, call);

struct call {
    Guest__Request *request;
    struct span data; /* Lasts only until the handler returns, unless call_keep_data() is used. */

    uint64_t link;
    uint64_t id;
    uint8_t *data_copy;
    struct call_queue *queue;
    TAILQ_ENTRY(call) entry;
    struct alarm patience;
    void (*impatient)(struct call *call);
    struct call_queue repeats; /* Of a `once` call that is in progress. */
    LIST_ENTRY(call) once_entry;
    bool is_first_once;
};

/* Returns 0 once it has answered the call or kept it for later. On failure the caller answers it, and the errno
 * chooses the Failure's kind; -EBADF stands for an unknown stream or handle. */
typedef int call_handler(struct call *call, struct error *err);

/* NULL if the frame needs no handler: it is malformed, one too many, or the repeat of a `once` call. */
struct call *call_accept(const struct frame *frame);

/* Accepts the frame and runs the handler that its kind of call indexes. `unserved` is the refusal if there is none. */
void call_dispatch(const struct frame *frame, call_handler *const *handlers, size_t count, const char *unserved);

int call_keep_data(struct call *call, struct error *err);

/* Appends the call to a queue, which it leaves when answered. `impatient` must answer it: that runs after the
 * request's wait_ms. With NULL the call waits for its owner alone. */
void call_park(struct call *call, struct call_queue *queue, void (*impatient)(struct call *call));

void call_reply(struct call *call, const Guest__Reply *reply, const struct span *data, size_t data_count);

/* Answers with an empty reply, or for a negative errno with the failure. */
void call_finish(struct call *call, int result, const struct error *err);
void call_finish_all(struct call_queue *queue, int result, const struct error *err);

/* A process's events, as SSE and WebSocket both carry them: attached, process_started, output, process_exited and
 * closed. It is a reader of core/output.h, and is stepped and waited for in the same way. */
#pragma once

#include "services/api/core/output.h"
#include "services/api/core/session.h"

#include <jansson.h>

/* Gets each event, and takes the reference to it, which is NULL if memory ran out. `id` is SSE_NO_ID on those that
 * have none. Returns 0 or a negative errno. */
typedef int feed_emit_fn(void *context, int64_t id, const char *type, json_t *event);

struct feed_options {
    const char *process_id;
    const Bus__Session *session; /* The session that was attached to, or NULL. A PENDING one is started. */
    int64_t last_event_id;       /* SSE_NO_ID to start at the beginning. */
    uint64_t reader_id;          /* As in core/output.h. */
    bool is_snapshot;            /* End at the present end of the output. */
};

struct feed;

/* Makes the first read, so that a process that cannot be started or found is an error here and not an event. */
int feed_open(const struct guest_ref *guest, const struct feed_options *options, struct feed **out, struct error *err);
void feed_freep(struct feed **feed);

/* Emits the events of one read. Returns 1 if more follow, 0 after the last one (`closed` or `error`), -EINPROGRESS if
 * there are none yet, or the error of `emit`. */
int feed_step(struct feed *feed, feed_emit_fn *emit, void *context);
struct wakeup feed_wakeup(const struct feed *feed);

/* Steps until there are events. At `until` it gives -EINPROGRESS, and -ECONNRESET if the client has hung up. */
int feed_wait(struct feed *feed, struct deadline until, feed_emit_fn *emit, void *context);

/* The events that the streams of other kinds of session share. */
int feed_emit_attached(const struct guest_ref *guest, const char *session_id, feed_emit_fn *emit, void *context);
int feed_emit_closed(const char *reason, feed_emit_fn *emit, void *context);

/* The emitter for SSE. Its context is the struct buffer of a source. */
feed_emit_fn feed_emit_sse;

/* Ends a stream that failed: with `closed` (revoked) if that is why, and otherwise with `error`. */
int feed_emit_failure(const struct error *err, feed_emit_fn *emit, void *context);

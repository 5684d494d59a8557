/* A file watch's events, as SSE and WebSocket both carry them. It is stepped and waited for as a feed is (feed.h). */
#pragma once

#include "services/api/native/feed.h"
#include "services/api/native/request.h"

struct watch_feed;

/* Every change after this returns is reported. `last_event_id` is SSE_NO_ID unless the client resumes. */
int watch_feed_open(const struct attachment *attachment, int64_t last_event_id, struct watch_feed **out,
                    struct error *err);
void watch_feed_freep(struct watch_feed **feed);

int watch_feed_step(struct watch_feed *feed, feed_emit_fn *emit, void *context);
struct wakeup watch_feed_wakeup(const struct watch_feed *feed);

/* Replies with the events as SSE. */
int watch_reply_events(struct request *request, const struct attachment *attachment, int64_t last_event_id,
                       struct error *err);

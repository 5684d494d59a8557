/* A process's events as the SSE body of a reply. */
#pragma once

#include "services/api/native/feed.h"
#include "services/api/native/request.h"

/* Reads where the client resumes, and as which reader. */
int events_parse_resume(const struct request *request, struct feed_options *options, struct error *err);

/* `command`, unless it is NULL, leads the stream as an event of its own. */
int events_reply(struct request *request, unsigned status, const struct guest_ref *guest,
                 const struct feed_options *options, json_t *command, struct error *err);

/* The 400 for a command that only a WebSocket can start. */
int events_refuse_pty(struct error *err);

/* What every route that creates a session does: opens it, and describes how to attach to it. */
#pragma once

#include "services/api/native/request.h"

/* Declare as `CLEANUP(session_grant_clear) struct session_grant grant = { 0 };`. */
struct session_grant {
    struct guest_ref guest; /* Bound to the session. */
    Bus__Session *session;
    json_t *attach; /* {url, events_url, token, expires_at, token_transport} */
};

void session_grant_clear(struct session_grant *grant);

/* Opens a session on {sandbox_id}. `wanted` has its kind and what it opens; its ID comes from the request's claim. */
int session_grant_open(struct request *request, const Bus__Session *wanted, struct session_grant *out,
                       struct error *err);

/* What `start:true` does to a process session that was opened as OPEN. A replayed request starts nothing again. */
int session_grant_start(struct request *request, struct session_grant *grant, const Guest__Command *command,
                        struct error *err);

/* "pending", "open", "closed" or "revoked". */
const char *session_state_word(Bus__Session__State state);

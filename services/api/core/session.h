/* Sessions and their tokens. A session lives in its sandbox's worker, which is given only a token's hash. */
#pragma once

#include "proto/records.pb-c.h"
#include "services/api/core/guest.h"

#define SESSION_TOKEN_PREFIX "dpt_"

struct session_token {
    char text[sizeof(SESSION_TOKEN_PREFIX) + 64];
};

struct session_token session_token_new(void);

/* `wanted` has its ID, kind, state and what it opens. Repeating this replaces the token. */
int session_open(struct sandbox_ref *sandbox, Bus__Session *wanted, const struct session_token *token,
                 Bus__Session **out, struct error *err);

/* `method` is "session_get", "session_attach", "session_revoke" or "session_close". `out` may be NULL. */
int session_ask(struct sandbox_ref *sandbox, const char *method, struct session_id id, Bus__Session **out,
                struct error *err);

/* Says that the session's process has ended, and waits for nothing. */
void session_tell_closed(const struct sandbox_ref *sandbox, struct session_id id);

/* Declare as `CLEANUP(attachment_clear) struct attachment attachment = { 0 };`. */
struct attachment {
    struct guest_ref guest; /* Bound to the session, with no client_fd. */
    Bus__Session *session;  /* As it was before: if it is PENDING, it is still to be started. */
};

void attachment_clear(struct attachment *attachment);

/* `credential` is the session's token or its tenant's API key. One of neither form is ERROR_INVALID; NULL, or a wrong
 * one, is ERROR_UNAUTHORIZED. A process or a terminal stays PENDING until its starter sends "session_attach", so
 * that a start which fails half way is made again. */
int attachment_open(struct core *core, struct session_id id, const char *credential, struct attachment *out,
                    struct error *err);

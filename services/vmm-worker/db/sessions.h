/* The stored sessions. One that has expired is no longer found, pruned or not. */
#pragma once

#include "lib/digest.h"
#include "proto/worker.pb-c.h"
#include "services/vmm-worker/db/db.h"

/* Of one sandbox. Sessions that have ended make room for new ones, the oldest first. */
#define SESSIONS_MAX 4096
#define SESSIONS_MAX_BYTES ((size_t)64 * 1024 * 1024)
#define SESSIONS_PAGE_MAX 1000

/* Declare as `CLEANUP(stored_session_clear) struct stored_session stored = { 0 };`. */
struct stored_session {
    Bus__Session *session;
    uint8_t token_hash[DIGEST_BYTES];
    uint32_t attach_count;
};

void stored_session_clear(struct stored_session *stored);

/* ERROR_QUOTA if the sandbox has no room for it. */
int db_add_session(struct db *db, const struct stored_session *stored, struct error *err);

/* Stores the state, the count of attaches, the time of the update and the token. */
int db_update_session(struct db *db, const struct stored_session *stored, struct error *err);

int db_get_session(struct db *db, const char *sandbox_id, const char *id, struct stored_session *out,
                   struct error *err);

/* Newest first, and without their commands. */
int db_list_sessions(struct db *db, const Bus__SessionListRequest *request, Bus__Sessions **out, struct error *err);

/* `visit` must not use the database. */
int db_list_revoked(struct db *db, int (*visit)(void *context, const char *sandbox_id, const char *id), void *context,
                    struct error *err);

/* A part of db_apply()'s transaction. */
int db_close_sessions(struct db *db, const char *sandbox_id, struct error *err);

/* Removes those that have expired. `next_ms` gets the first expiry of the rest, or 0. */
int db_prune_sessions(struct db *db, uint64_t *next_ms, struct error *err);

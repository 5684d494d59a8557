/* Calls to a sandbox's daemon. A call repeats itself across a restart of the worker or the bus, and follows a sandbox
 * that has moved. Replies come from a hostile source: only their encoding is checked here. */
#pragma once

#include "lib/reader.h"
#include "proto/guest.pb-c.h"
#include "proto/worker.pb-c.h"
#include "services/api/core/core.h"
#include "services/api/core/wakeup.h"

/* The deadline of a call that may have to wake the sandbox, or wait for its disk. */
#define GUEST_CALL_MS 120000

/* How long the daemon holds a Read or a Write that can make no progress, before it is asked again. */
#define GUEST_WAIT_MS 60000

/* On whose behalf calls are made. It must outlive them. */
struct guest_ref {
    struct sandbox_ref sandbox;
    struct session_id session; /* If not empty, calls fail once this session is revoked. */
    bool is_passive;           /* Calls wait through a pause or a suspend, and do not restart the idle clock. */
    int client_fd;             /* Blocking calls end with -ECONNRESET when this socket's peer hangs up; or -1. */
    uint64_t view;             /* If not 0, calls go to this view of a snapshot (proto/inspect.proto) instead. */
    bool has_answered;         /* Set by the first answer. From then on calls wait longer for an absent worker. */
    unsigned fruitless_count;  /* See guest_note_progress(). */
    struct deadline next_call_at;
};

/* Says whether a call that the daemon should hold until there is progress brought any. A daemon that keeps answering
 * without any gets one call a second, or it could keep three services spinning. */
void guest_note_progress(struct guest_ref *guest, bool has_progress);

/* Declare as `CLEANUP(guest_answer_clear) struct guest_answer answer = { 0 };`. Filling one clears it first. */
struct guest_answer {
    Guest__Reply *reply;
    struct span data;
    Bus__GuestReply *envelope;
};

void guest_answer_clear(struct guest_answer *answer);

#define NO_DATA ((struct span){ 0 })

/* A guest's Failure becomes the error, with its text made safe and one of these codes:
 *   INVALID         -EINVAL        ERROR_INVALID        NO_SPACE     -ENOSPC        ERROR_PRECONDITION
 *   UNKNOWN_STREAM  -ESRCH         ERROR_NOT_FOUND      EXHAUSTED    -ENOBUFS       ERROR_CAPACITY
 *   PATH_NOT_FOUND  -ENOENT        ERROR_NOT_FOUND      REFUSED      -ECONNREFUSED  ERROR_UNAVAILABLE
 *   DENIED          -EACCES        ERROR_FORBIDDEN      UNSUPPORTED  -EOPNOTSUPP    ERROR_PRECONDITION
 *   CONFLICT        -EEXIST        ERROR_CONFLICT       INTERNAL     -EREMOTEIO     ERROR_INTERNAL
 * UNKNOWN_USER is as INVALID. It, PATH_NOT_FOUND and NO_SPACE have the detail `resource`: user, path or disk.
 * `out` may be NULL. */
int guest_ask(struct guest_ref *guest, const Guest__Request *request, struct span data, struct deadline deadline,
              struct guest_answer *out, struct error *err);

/* Sends a call once and waits for nothing: for tidying up what the guest would drop by itself in time. */
void guest_tell(const struct guest_ref *guest, const Guest__Request *request);

/* The error for a reply that breaks the protocol. `what` ends "the sandbox's daemon sent ...". */
int guest_misbehaved(struct error *err, const char *what);

/* A call under way, for those who keep several in flight or poll other things too. Request and data are copied. */
struct guest_pending;

int guest_pending_start(struct guest_ref *guest, const Guest__Request *request, struct span data,
                        struct deadline deadline, struct guest_pending **out, struct error *err);
struct wakeup guest_pending_wakeup(const struct guest_pending *pending);

/* -EINPROGRESS until the call has ended, then as guest_ask(). It may be called at any time until then. */
int guest_pending_step(struct guest_pending *pending, struct guest_answer *out, struct error *err);

/* Steps until the call has ended. */
int guest_pending_wait(struct guest_pending *pending, struct guest_answer *out, struct error *err);
void guest_pending_freep(struct guest_pending **pending);

/* Whether a call failed only because it is passive and the sandbox sleeps on: it timed out, or another's wake found
 * the host full. It should be made again. */
static inline bool guest_is_asleep(const struct guest_ref *guest, int code, const struct error *err)
{
    return guest->is_passive && (err->kind == ERROR_TIMEOUT || (err->kind == ERROR_CAPACITY && code != -ENOBUFS));
}

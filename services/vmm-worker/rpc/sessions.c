/* The methods for sessions. The worker keeps their state and checks their tokens; the API runs their streams. */
#include "services/vmm-worker/db/sessions.h"
#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "services/vmm-worker/lifecycle/idle.h"
#include "services/vmm-worker/lifecycle/janitor.h"
#include "services/vmm-worker/lifecycle/registry.h"
#include "services/vmm-worker/publish/outbox.h"
#include "services/vmm-worker/rpc/rpc.h"

#include <openssl/crypto.h>
#include <string.h>

int rpc_refuse_ended_session(enum error_kind kind, struct error *err)
{
    int r = error_refuse(err, kind, "the session was revoked");
    error_add_detail(err, "reason", "session_ended");
    return r;
}

static int store(struct sandbox *sandbox, struct stored_session *stored, struct error *err)
{
    stored->session->updated_at_ms = clock_unix_ms();
    return db_update_session(sandbox->worker->db, stored, err);
}

static void set_token(const struct worker *worker, struct stored_session *stored, ProtobufCBinaryData hash)
{
    memcpy(stored->token_hash, hash.data, DIGEST_BYTES);
    stored->session->token_expires_at_ms = clock_unix_ms() + worker->settings->token_life_ms;
}

static int add(struct sandbox *sandbox, const Bus__SessionCreateRequest *request, struct stored_session *stored,
               struct error *err)
{
    struct worker *worker = sandbox->worker;
    int r = sandbox_check_reachable(sandbox->record->state, err);
    if (r < 0)
        return r;

    Bus__Session session = *request->session;
    session.format = RECORD_FORMAT;
    session.tenant = sandbox->tenant.text;
    session.sandbox_id = sandbox->id.text;
    session.created_at_ms = session.updated_at_ms = clock_unix_ms();
    session.expires_at_ms = session.created_at_ms + worker->settings->session_life_ms;
    stored->session = message_copy(&session.base);
    if (!stored->session)
        return error_no_memory(err);
    set_token(worker, stored, request->token_hash);
    janitor_expect(worker->janitor, session.expires_at_ms);
    return db_add_session(worker->db, stored, err);
}

static int renew(struct sandbox *sandbox, const Bus__SessionCreateRequest *request, struct stored_session *stored,
                 struct error *err)
{
    if (stored->session->state == BUS__SESSION__STATE__REVOKED)
        return rpc_refuse_ended_session(ERROR_CONFLICT, err);
    set_token(sandbox->worker, stored, request->token_hash);
    return store(sandbox, stored, err);
}

static void note_use(struct sandbox *sandbox)
{
    LOCK_SCOPE(&sandbox->lock);
    idle_note_use_locked(sandbox);
}

int rpc_session_create(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__SessionCreateRequest *request = message;
    struct session_id id;
    if (!request->session || session_id_parse(request->session->id, &id) < 0 || request->token_hash.len != DIGEST_BYTES)
        return error_refuse(err, ERROR_INVALID, "malformed session ID or token");
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    int r = registry_find_target(worker->registry, request->target, &sandbox, err);
    if (r < 0)
        return r;

    LOCK_SCOPE(&sandbox->record_lock);
    if (sandbox->is_away)
        return sandbox_refuse_moved(err);
    CLEANUP(stored_session_clear) struct stored_session stored = { 0 };
    r = db_get_session(worker->db, sandbox->id.text, request->session->id, &stored, err);
    if (r == -ENOENT)
        r = add(sandbox, request, &stored, err);
    else if (r >= 0)
        r = renew(sandbox, request, &stored, err);
    if (r < 0)
        return r;
    note_use(sandbox);
    return outbox_reply(worker->outbox, caller, &stored.session->base, err);
}

/* Changes the session, and leaves in `stored` what the caller is to see. */
typedef int session_change_fn(struct sandbox *sandbox, const Bus__SessionRequest *request,
                              struct stored_session *stored, struct error *err);

static int serve(struct worker *worker, const struct bus_caller *caller, const Bus__SessionRequest *request,
                 session_change_fn *change, struct error *err)
{
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    int r = registry_find_target(worker->registry, request->target, &sandbox, err);
    if (r < 0)
        return r;

    LOCK_SCOPE(&sandbox->record_lock);
    if (sandbox->is_away)
        return sandbox_refuse_moved(err);
    CLEANUP(stored_session_clear) struct stored_session stored = { 0 };
    r = db_get_session(worker->db, sandbox->id.text, request->session_id, &stored, err);
    if (r >= 0 && change)
        r = change(sandbox, request, &stored, err);
    return r < 0 ? r : outbox_reply(worker->outbox, caller, &stored.session->base, err);
}

static int check_token(const struct stored_session *stored, ProtobufCBinaryData hash, struct error *err)
{
    if (hash.len != DIGEST_BYTES || CRYPTO_memcmp(hash.data, stored->token_hash, DIGEST_BYTES) != 0)
        return error_refuse(err, ERROR_UNAUTHORIZED, "the token is not this session's");
    if (clock_unix_ms() < stored->session->token_expires_at_ms)
        return 0;
    int r = error_refuse(err, ERROR_UNAUTHORIZED, "the token has expired");
    error_add_detail(err, "reason", "token_expired");
    return r;
}

static int attach(struct sandbox *sandbox, const Bus__SessionRequest *request, struct stored_session *stored,
                  struct error *err)
{
    Bus__Session *session = stored->session;
    Bus__Session__State before = session->state;
    int r = request->token_hash.len ? check_token(stored, request->token_hash, err) : 0;
    if (r >= 0 && before == BUS__SESSION__STATE__REVOKED)
        r = rpc_refuse_ended_session(ERROR_FORBIDDEN, err);
    if (r >= 0)
        r = sandbox_check_reachable(sandbox->record->state, err);
    /* Every HTTP request to a port attaches. That is no reconnection, and worth no write. */
    if (r < 0 || request->peek || (session->kind == BUS__SESSION__KIND__PORT && before == BUS__SESSION__STATE__OPEN))
        return r;

    if (before == BUS__SESSION__STATE__PENDING)
        session->state = BUS__SESSION__STATE__OPEN;
    stored->attach_count++;
    r = store(sandbox, stored, err);
    session->state = before;
    return r;
}

static int close_session(struct sandbox *sandbox, const Bus__SessionRequest *request, struct stored_session *stored,
                         struct error *err)
{
    (void)request;
    if (stored->session->state == BUS__SESSION__STATE__REVOKED || stored->session->state == BUS__SESSION__STATE__CLOSED)
        return 0;
    stored->session->state = BUS__SESSION__STATE__CLOSED;
    return store(sandbox, stored, err);
}

static int revoke_session(struct sandbox *sandbox, const Bus__SessionRequest *request, struct stored_session *stored,
                          struct error *err)
{
    if (stored->session->state != BUS__SESSION__STATE__REVOKED) {
        stored->session->state = BUS__SESSION__STATE__REVOKED;
        int r = store(sandbox, stored, err);
        if (r < 0)
            return r;
    }
    {
        LOCK_SCOPE(&sandbox->lock);
        if (revoked_add(&sandbox->revoked, request->session_id) < 0)
            return error_no_memory(err);
    }
    struct error failure = { 0 };
    rpc_refuse_ended_session(ERROR_FORBIDDEN, &failure);
    channel_fail(sandbox->channel, request->session_id, &failure);
    return 0;
}

int rpc_session_get(void *worker, const struct bus_caller *caller, const void *request, struct error *err)
{
    return serve(worker, caller, request, NULL, err);
}

int rpc_session_attach(void *worker, const struct bus_caller *caller, const void *request, struct error *err)
{
    return serve(worker, caller, request, attach, err);
}

int rpc_session_close(void *worker, const struct bus_caller *caller, const void *request, struct error *err)
{
    return serve(worker, caller, request, close_session, err);
}

int rpc_session_revoke(void *worker, const struct bus_caller *caller, const void *request, struct error *err)
{
    return serve(worker, caller, request, revoke_session, err);
}

int rpc_session_list(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct worker *worker = context;
    const Bus__SessionListRequest *request = message;
    CLEANUP(sandbox_unrefp) struct sandbox *sandbox = NULL;
    CLEANUP(message_freep) Bus__Sessions *page = NULL;
    int r = registry_find_target(worker->registry, request->target, &sandbox, err);
    if (r >= 0)
        r = db_list_sessions(worker->db, request, &page, err);
    if (r >= 0)
        bus_reply(caller, &page->base);
    return r;
}

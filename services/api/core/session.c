#include "services/api/core/session.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/random.h"
#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/core/keyring.h"
#include "services/api/core/relocation.h"
#include "services/api/core/tenant.h"
#include "services/api/core/worker.h"

#include <string.h>

#define TOKEN_BYTES 32

struct session_token session_token_new(void)
{
    uint8_t bytes[TOKEN_BYTES];
    random_fill(bytes, sizeof(bytes));
    struct session_token token = { SESSION_TOKEN_PREFIX };
    text_hex(bytes, sizeof(bytes), token.text + strlen(SESSION_TOKEN_PREFIX));
    return token;
}

int session_open(struct sandbox_ref *sandbox, Bus__Session *wanted, const struct session_token *token,
                 Bus__Session **out, struct error *err)
{
    struct digest hash = digest_of(token->text, strlen(token->text));
    Bus__SessionCreateRequest request = BUS__SESSION_CREATE_REQUEST__INIT;
    request.session = wanted;
    request.token_hash = (ProtobufCBinaryData){ sizeof(hash.bytes), hash.bytes };
    relocation_make_room(sandbox, false, deadline_in(GUEST_CALL_MS));
    return worker_call(sandbox, "session_create", &request.base, &bus__session__descriptor, out,
                       deadline_in(GUEST_CALL_MS), err);
}

int session_ask(struct sandbox_ref *sandbox, const char *method, struct session_id id, Bus__Session **out,
                struct error *err)
{
    Bus__SessionRequest request = BUS__SESSION_REQUEST__INIT;
    request.session_id = id.text;
    return worker_call(sandbox, method, &request.base, &bus__session__descriptor, out, deadline_in(CORE_CALL_MS), err);
}

void session_tell_closed(const struct sandbox_ref *sandbox, struct session_id id)
{
    Bus__SessionRequest request = BUS__SESSION_REQUEST__INIT;
    request.session_id = id.text;
    worker_tell(sandbox, "session_close", &request.base);
}

/* `caller` is NULL if a token is to decide. */
static int locate_session(struct core *core, struct session_id id, const struct tenant_id *caller,
                          struct sandbox_ref *out, struct error *err)
{
    CLEANUP(message_freep) Bus__SessionLocator *locator = NULL;
    int r = bucket_get(core->bus, BUCKET_SESSIONS, id.text, &bus__session_locator__descriptor, &locator, NULL, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r < 0 || (caller && strcmp(caller->text, locator->tenant) != 0))
        return error_refuse(err, ERROR_NOT_FOUND, "there is no session %s", id.text);

    struct tenant_id tenant;
    struct sandbox_id sandbox;
    if (tenant_id_parse(locator->tenant, &tenant) < 0 || sandbox_id_parse(locator->sandbox_id, &sandbox) < 0)
        return error_set(err, -EBADMSG, "the record of %s names no sandbox", id.text);
    r = directory_locate(core, tenant, sandbox, out, err);
    /* The caller has shown no right yet to learn the sandbox's ID. */
    if (r == -ENOENT)
        return error_refuse(err, ERROR_NOT_FOUND, "the sandbox of session %s has been deleted", id.text);
    return r;
}

int attachment_open(struct core *core, struct session_id id, const char *credential, struct attachment *out,
                    struct error *err)
{
    if (!credential)
        return error_refuse(err, ERROR_UNAUTHORIZED, "the session's token is needed: send Authorization: Bearer TOKEN");
    bool is_token = credential_has_form(credential, SESSION_TOKEN_PREFIX, (size_t)2 * TOKEN_BYTES);
    if (!is_token && !credential_has_form(credential, API_KEY_PREFIX, API_KEY_DIGITS))
        return error_refuse(err, ERROR_INVALID, "the token is malformed: it is %s and %d hex digits, or an API key",
                            SESSION_TOKEN_PREFIX, 2 * TOKEN_BYTES);

    struct tenant_id caller;
    int r = is_token ? 0 : keyring_identify(core, credential, &caller, err);
    if (r < 0)
        return r;
    struct attachment attachment = { .guest = { .session = id, .client_fd = -1 } };
    r = locate_session(core, id, is_token ? NULL : &caller, &attachment.guest.sandbox, err);
    if (r < 0 || (is_token && (r = tenant_admit(core, attachment.guest.sandbox.tenant, false, err)) < 0))
        return r;

    struct digest hash = digest_of(credential, strlen(credential));
    Bus__SessionRequest request = BUS__SESSION_REQUEST__INIT;
    request.session_id = id.text;
    request.token_hash = (ProtobufCBinaryData){ is_token ? sizeof(hash.bytes) : 0, hash.bytes };
    request.peek = text_after(id.text, "proc_") || text_after(id.text, "term_");
    r = worker_call(&attachment.guest.sandbox, "session_attach", &request.base, &bus__session__descriptor,
                    &attachment.session, deadline_in(CORE_CALL_MS), err);
    if (r < 0)
        return r;
    *out = attachment;
    return 0;
}

void attachment_clear(struct attachment *attachment)
{
    message_free(TAKE(attachment->session));
}

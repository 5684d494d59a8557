#include "services/api/native/replay.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/api/http/json_text.h"
#include "services/api/json/field.h"

#include <string.h>

#define KEY_HEADER "Idempotency-Key"
#define KEY_MAX_BYTES 1024

#define REPLAY_MS (24ULL * 3600 * 1000)
#define REPLAY_FILE_MS 60000

int replay_key(const struct request *request, const char **out, struct error *err)
{
    const char *key = http_header(request->http, KEY_HEADER);
    size_t size = 0;
    while (key && ((key[size] >= ' ' && key[size] <= '~') || key[size] == '\t'))
        size++;
    if (key && (key[size] || size == 0 || size > KEY_MAX_BYTES))
        return field_refuse(err, KEY_HEADER, "must be 1 to %d printable ASCII characters", KEY_MAX_BYTES);
    *out = key;
    return 0;
}

/* The order of keys, white space and fields that are null make no difference. */
static int append_body(struct buffer *out, json_t *body)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (body, next, key, value) {
        if (json_is_null(value))
            json_object_del(body, key);
    }
    return json_text_append_sorted(out, body);
}

/* The key, which is stored nowhere, salts it: a body may hold a secret that could be guessed. */
static int fingerprint_request(const struct request *request, const char *key, const ProtobufCMessage *parsed,
                               struct digest *out)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    CLEANUP(packed_clear) ProtobufCBinaryData packed = { 0 };
    if (buffer_printf(&text, "%s\n%s\n", key, route_plain_path(http_path(request->http))) < 0)
        return -ENOMEM;
    if (parsed && (message_pack(parsed, &packed) < 0 || buffer_append(&text, packed.data, packed.len) < 0))
        return -ENOMEM;
    if (!parsed && request->body && append_body(&text, request->body) < 0)
        return -ENOMEM;
    *out = digest_of(text.data, text.size);
    return 0;
}

int replay_stake(struct request *request, const ProtobufCMessage *parsed, struct error *err)
{
    const char *key = NULL;
    int r = replay_key(request, &key, err);
    if (r < 0 || !key)
        return r;

    const struct route *route = request->match.route;
    CLEANUP(buffer_clear) struct buffer scope = { 0 };
    struct digest fingerprint;
    if (buffer_printf(&scope, "%s\n%s\n%s\n%s", request->tenant.text, route->method, route->path, key) < 0 ||
        fingerprint_request(request, key, parsed, &fingerprint) < 0)
        return error_no_memory(err);
    return claim_stake(request->core, &request->claim, digest_of(scope.data, scope.size), fingerprint,
                       route->replay == REPLAY_FILE ? REPLAY_FILE_MS : REPLAY_MS, err);
}

bool replay_has_acted(const struct request *request)
{
    return request->claim.record && request->claim.record->settled_at_ms;
}

/* No live token is stored. The recorded reply is sent only once the sandbox is gone, when none would work. */
static json_t *copy_without_token(const json_t *body)
{
    CLEANUP(json_decrefp) json_t *copy = json_deep_copy(body);
    json_t *attach = json_object_get(copy, "attach");
    if (json_is_object(attach) && json_object_set_new(attach, "token", json_string(session_token_new().text)) < 0)
        return NULL;
    return TAKE(copy);
}

void replay_settle(struct request *request, unsigned status, const json_t *body)
{
    /* An operation is its own record. */
    if (!request->claim.record || request->match.route->replay == REPLAY_OPERATION)
        return;

    bool has_token = request->match.route->replay == REPLAY_SESSION;
    CLEANUP(json_decrefp) json_t *copy = has_token ? copy_without_token(body) : NULL;
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (json_text_append_line(&text, has_token ? copy : body) < 0)
        buffer_clear(&text);

    /* The request has acted, so its client gets the reply all the same. */
    struct error err = { 0 };
    if (claim_settle(request->core, &request->claim, status, (struct span){ text.data, text.size }, &err) < 0)
        log_warn("cannot record the reply for its idempotency key: %s", err.message);
}

static bool has_recorded_reply(const struct request *request)
{
    return request->claim.record && request->claim.record->reply.len > 0;
}

static int send_recorded_reply(struct request *request, struct error *err)
{
    const Bus__Claim *record = request->claim.record;
    return http_reply(request->http, record->status, "application/json", record->reply.data, record->reply.len, err);
}

/* A refusal that came before anything was done, and that every duplicate gets too. */
static bool leaves_no_trace(const struct route *route, const struct error *err)
{
    /* A batch may have written some of its files. */
    if (route->replay == REPLAY_FILE && !strstr(route->path, ":write_batch"))
        return err->kind == ERROR_NOT_FOUND || err->kind == ERROR_CONFLICT || err->kind == ERROR_INVALID ||
               err->kind == ERROR_WRONG_SHAPE || err->kind == ERROR_FORBIDDEN;
    if (err->kind == ERROR_NOT_FOUND)
        return !error_get_detail(err, "resource");
    return err->kind == ERROR_INVALID ? error_get_detail(err, "field") != NULL : err->kind == ERROR_WRONG_SHAPE;
}

int replay_dispatch(struct request *request, struct error *err)
{
    const struct route *route = request->match.route;
    int r = route->replay == REPLAY_NONE || route->stakes_itself ? 0 : replay_stake(request, NULL, err);
    if (r < 0)
        return r;
    if (route->replay != REPLAY_SESSION && has_recorded_reply(request))
        return send_recorded_reply(request, err);

    r = route->handle(request, err);
    if (r == 0)
        return 0;
    if (err->kind == ERROR_NOT_FOUND && has_recorded_reply(request))
        return send_recorded_reply(request, err);

    struct error ignored = { 0 };
    if (leaves_no_trace(route, err))
        (void)claim_withdraw(request->core, &request->claim, &ignored);
    return r;
}

int replay_allow_retry(struct request *request, int code, const struct error *err)
{
    struct error ignored = { 0 };
    if (err->kind == ERROR_CAPACITY)
        (void)claim_withdraw(request->core, &request->claim, &ignored);
    return code;
}

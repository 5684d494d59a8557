/* POST /sandboxes. The reply comes once the sandbox can be used. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/directory.h"
#include "services/api/e2b/control/control.h"
#include "services/api/e2b/control/create_spec.h"
#include "services/api/e2b/control/network.h"
#include "services/api/e2b/control/sandbox_json.h"
#include "services/api/e2b/control/snapshots.h"
#include "services/api/http/json_text.h"
#include "services/api/json/field.h"
#include "services/api/spec/sandbox_spec.h"

#include <string.h>

#define KEY_HEADER "Idempotency-Key"
#define KEY_MAX_BYTES 255
#define REPLAY_MS (24ULL * 3600 * 1000)

/* A duplicate then gets the first request's sandbox. The key salts the fingerprint: the body may hold secrets. */
static int stake(struct e2b_request *request, struct error *err)
{
    const char *key = http_header(request->http, KEY_HEADER);
    if (!key)
        return 0;
    if (!*key || strlen(key) > KEY_MAX_BYTES)
        return field_refuse(err, KEY_HEADER, "must have 1 to %d characters", KEY_MAX_BYTES);

    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (buffer_printf(&text, "%s\ne2b\n%s\n", request->tenant.text, key) < 0)
        return error_no_memory(err);
    struct digest scope = digest_of(text.data, text.size);
    if (json_text_append_sorted(&text, request->body) < 0)
        return error_no_memory(err);
    return claim_stake(request->core, &request->claim, scope, digest_of(text.data, text.size), REPLAY_MS, err);
}

static int use_snapshot(const Bus__Snapshot *snapshot, Bus__CreateRequest *create, struct error *err)
{
    create->snapshot_id = snapshot->id;
    return create->resources ? sandbox_spec_check_same(create->resources, snapshot->resources, err) : 0;
}

/* To E2B a snapshot is a template. `snapshot` is set if it is one, and the request then points into it. */
static int parse_origin(struct e2b_request *request, Bus__CreateRequest *create, Bus__Snapshot **snapshot,
                        struct error *err)
{
    const char *given = "base";
    struct e2b_name name;
    if (field_text(request->body, "templateID", SIZE_MAX, &given, err) < 0 ||
        e2b_name_parse(given, "templateID", &name, err) < 0)
        return -EINVAL;
    int r = e2b_snapshot_find(request, &name, snapshot, err);
    if (r == 0)
        return use_snapshot(*snapshot, create, err);
    if (r == -ENOENT)
        r = sandbox_spec_template(name.text, "templateID", &request->arena, create, err);

    /* Here `default` and `latest` are tags like any other, except of the one template that has none. */
    if (r == 0 && !create->template_digest[0] && strcmp(create->template_name, "base") != 0)
        create->template_tag = strchr(given, ':') ? strchr(given, ':') + 1 : "default";
    return r;
}

static int create_sandbox(struct e2b_request *request, uint64_t default_timeout_s, struct error *err)
{
    Bus__CreateRequest create = BUS__CREATE_REQUEST__INIT;
    CLEANUP(message_freep) Bus__Snapshot *snapshot = NULL;
    if (e2b_create_spec_parse(request->body, default_timeout_s, &request->arena, &create, err) < 0 ||
        parse_origin(request, &create, &snapshot, err) < 0 ||
        e2b_network_of(request, field_get(request->body, "network"), &create.network, err) < 0 ||
        stake(request, err) < 0)
        return error_kind_code(err->kind);

    const struct operation_caller caller = e2b_request_caller(request);
    struct sandbox_ref sandbox = { .core = request->core,
                                   .tenant = request->tenant,
                                   .id = claim_sandbox_id(&request->claim) };
    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = operation_create(&caller, &create, &operation, err);
    if (r == 0)
        r = operation_finish(&caller, &operation, err);
    if (r == 0)
        r = directory_read(&sandbox, &record, err);
    return r < 0 ? r : e2b_reply(request, 201, e2b_sandbox_to_json(request, record), err);
}

int e2b_sandbox_create(struct e2b_request *request, struct error *err)
{
    return create_sandbox(request, E2B_TIMEOUT_S, err);
}

int e2b_sandbox_create_v1(struct e2b_request *request, struct error *err)
{
    return create_sandbox(request, E2B_BRIEF_TIMEOUT_S, err);
}

/* Reads and changes a sandbox's network policy. */
#include "services/api/core/policy.h"
#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/operation.h"
#include "services/api/core/secret.h"
#include "services/api/http/json_text.h"
#include "services/api/native/network/network.h"
#include "services/api/native/network/profile.h"
#include "services/api/spec/policy_spec.h"
#include "services/api/spec/terms.h"

#include <string.h>

/* A policy and what it points to. */
struct parsed_policy {
    Bus__NetworkPolicy network;
    Bus__Policy policy;
    json_t *document;
    struct buffer text;
};

static void clear_parsed(void *context)
{
    struct parsed_policy *parsed = context;
    json_decref(parsed->document);
    buffer_clear(&parsed->text);
}

static int parse_document(struct request *request, const json_t *given, struct parsed_policy *parsed, struct error *err)
{
    int r = profile_expand(request->core->profiles_dir, given, &parsed->document, err);
    if (r == 0)
        r = policy_spec_parse(parsed->document, &request->arena, &parsed->policy, err);
    if (r < 0)
        return r;
    if (json_text_append_sorted(&parsed->text, parsed->document) < 0 || buffer_append(&parsed->text, "", 1) < 0)
        return error_no_memory(err);
    if (parsed->text.size > POLICY_DOCUMENT_MAX_BYTES)
        return field_refuse(err, "network_policy", "is larger than %zu bytes", POLICY_DOCUMENT_MAX_BYTES);
    parsed->network.document = (const char *)parsed->text.data;
    return 0;
}

/* NULL gives the policy of a sandbox that has none. */
static int parse_policy(struct request *request, const json_t *given, Bus__NetworkPolicy **out, struct error *err)
{
    struct parsed_policy *parsed = arena_alloc(&request->arena, 1, sizeof(*parsed));
    if (!parsed)
        return error_no_memory(err);
    *parsed = (struct parsed_policy){ BUS__NETWORK_POLICY__INIT, BUS__POLICY__INIT };
    parsed->policy.format = RECORD_FORMAT;
    parsed->network.policy = &parsed->policy;
    http_defer(request->http, clear_parsed, parsed);
    int r = given ? parse_document(request, given, parsed, err) : 0;
    if (r < 0)
        return r;
    *out = &parsed->network;
    return 0;
}

int network_policy_of_create(struct request *request, Bus__NetworkPolicy **out, struct error *err)
{
    json_t *given = NULL;
    *out = NULL;
    int r = field_object(request->body, "network_policy", &given, err);
    return r < 0 || !given ? r : parse_policy(request, given, out, err);
}

int network_policy_of_update(struct request *request, Bus__NetworkPolicy **out, struct error *err)
{
    static const char *const keys[] = { "mode", "policy", NULL };
    static const char *const modes[] = { "set", "inherit_template_default", NULL };
    json_t *change = field_get(request->body, "network_policy"), *given = NULL;
    *out = NULL;
    if (!change)
        return 0;

    unsigned inherits = 0;
    if (field_require(change, "network_policy.mode", err) < 0 ||
        terms_check_keys(change, "network_policy", keys, err) < 0 ||
        field_choice(change, "network_policy.mode", modes, &inherits, err) < 0 ||
        field_object(change, "network_policy.policy", &given, err) < 0 ||
        (!inherits && field_require(change, "network_policy.policy", err) < 0))
        return -EINVAL;
    if (inherits && given)
        return field_refuse(err, "network_policy.policy", "goes only with the mode set");
    /* No template has a policy. */
    return parse_policy(request, given, out, err);
}

int network_policy_bind(struct request *request, Bus__NetworkPolicy *network, struct error *err)
{
    /* A replay gets its first operation, even if a secret has gone since. */
    if (!network || operation_was_started(request->core, request->tenant, &request->claim))
        return 0;
    struct grant_names *names = arena_alloc(&request->arena, network->policy->n_grants, sizeof(*names));
    if (!names)
        return error_no_memory(err);
    int r = grants_bind(request->core, request->tenant, network->policy, names, err);
    if (r < 0 && err->kind == ERROR_NOT_FOUND)
        return field_refuse(err, "credentials", "cannot be granted: %s", err->message);
    return r;
}

static int reply_document(struct request *request, const char *document, struct error *err)
{
    char tag[40];
    (void)text_format(tag, sizeof(tag), "\"%.32s\"", digest_of(document, strlen(document)).hex);
    int r = request_reply(request, 200, json_loads(document, 0, NULL), err);
    return r < 0 ? r : http_add_header(request->http, "ETag", tag, err);
}

static int read_policy(struct request *request, Bus__NetworkPolicy **out, struct error *err)
{
    struct sandbox_ref sandbox;
    int r = request_sandbox(request, &sandbox, err);
    return r < 0 ? r : policy_read(&sandbox, out, err);
}

int handle_policy_get(struct request *request, struct error *err)
{
    CLEANUP(message_freep) Bus__NetworkPolicy *network = NULL;
    int r = read_policy(request, &network, err);
    if (r < 0)
        return r;
    if (!network->document[0])
        return error_refuse(err, ERROR_NOT_FOUND, "the sandbox has no network policy, so it reaches nothing");
    return reply_document(request, network->document, err);
}

/* Returns once the change is enforced. */
static int enforce(struct request *request, Bus__Update *update, struct error *err)
{
    struct sandbox_id id;
    int r = request_sandbox_id(request, &id, err);
    if (r < 0)
        return r;
    const struct operation_caller caller = request_caller(request);
    Bus__ActRequest act = BUS__ACT_REQUEST__INIT;
    act.action = BUS__OPERATION__ACTION__UPDATE;
    act.update = update;
    return operation_perform(&caller, id, &act, NULL, err);
}

int handle_policy_put(struct request *request, struct error *err)
{
    Bus__Update update = BUS__UPDATE__INIT;
    int r = parse_policy(request, request->body, &update.network, err);
    if (r == 0)
        r = network_policy_bind(request, update.network, err);
    if (r == 0)
        r = enforce(request, &update, err);
    return r < 0 ? r : reply_document(request, update.network->document, err);
}

static bool grants_secret(const Bus__Policy *policy, const char *reference)
{
    for (size_t i = 0; policy && i < policy->n_grants; i++)
        if (strcmp(policy->grants[i]->secret, reference) == 0 || strcmp(policy->grants[i]->secret_id, reference) == 0)
            return true;
    return false;
}

int handle_credential_revoke(struct request *request, struct error *err)
{
    Bus__Update update = BUS__UPDATE__INIT;
    update.revoked_secret = request_param(request, "secret");
    CLEANUP(message_freep) Bus__NetworkPolicy *network = NULL;
    int r = read_policy(request, &network, err);
    if (r < 0)
        return r;
    /* A misspelt name must not look like a revocation. */
    if (!grants_secret(network->policy, update.revoked_secret) &&
        !operation_was_started(request->core, request->tenant, &request->claim))
        return error_refuse(err, ERROR_NOT_FOUND, "the sandbox has no grant of the secret '%.128s'",
                            update.revoked_secret);
    r = enforce(request, &update, err);
    return r < 0 ? r : http_reply(request->http, 204, NULL, "", 0, err);
}

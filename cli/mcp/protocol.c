#include "cli/mcp/protocol.h"

#include "cli/client/field.h"
#include "lib/cleanup.h"
#include "lib/service.h"

#include <inttypes.h>

#define META_PREFIX "io.modelcontextprotocol/"
#define STATELESS_VERSION "2026-07-28"
#define POLICY_SHOWN_MAX_BYTES 4096

/* Newest first. */
static const char *const handshake_versions[] = { "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05" };

static const char *version_of(const struct message *request)
{
    return message_text(json_object_get(json_object_get(request->params, "_meta"), META_PREFIX "protocolVersion"));
}

static json_t *identity(void)
{
    return json_pack("{ss ss}", "name", "berth", "version", BERTH_VERSION);
}

json_t *protocol_reply(const struct message *request, json_t *result)
{
    if (version_of(request))
        (void)json_object_update_new(
            result, json_pack("{ss s{so}}", "resultType", "complete", "_meta", META_PREFIX "serverInfo", identity()));
    return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", request->id, "result", result);
}

static json_t *instructions(const struct estate *estate)
{
    CLEANUP(freep) char *policy = json_dumps(json_object_get(estate->request, "network_policy"), JSON_COMPACT);
    const char *project = estate->folder.name;
    return json_sprintf(
        "Berth gives you Linux virtual machines, called sandboxes, in which you may do anything. Begin with "
        "create_sandbox. You may have %" PRIu64 " at a time. %s%s%s%s\n"
        "The user has fixed what they can reach on the network, and no tool changes that: if a host that you need is "
        "refused, ask the user. A variable named under \"credentials\" holds a placeholder that works as the secret in "
        "requests to that host. The policy: %s",
        estate->sandboxes_max,
        estate->is_kept ? "They stay when this session ends." : "They are deleted when this session ends.",
        *project ? " Each starts with a copy of the user's project, without .git, in ~/" : "", project,
        *project ? ". The user can take your changes out with `berth diff --patch SANDBOX`." : "",
        policy && strlen(policy) <= POLICY_SHOWN_MAX_BYTES ? policy : "(too long to show)");
}

static json_t *answer_initialize(const struct estate *estate, const struct message *request)
{
    const char *version = handshake_versions[0];
    for (size_t i = 0; i < ARRAY_SIZE(handshake_versions); i++)
        if (field_is(request->params, "protocolVersion", handshake_versions[i]))
            version = handshake_versions[i];
    return json_pack("{ss s{s{}} so so}", "protocolVersion", version, "capabilities", "tools", "serverInfo", identity(),
                     "instructions", instructions(estate));
}

/* The stateless form must say how long a client may keep such a result. */
static json_t *uncached(const struct message *request, json_t *result)
{
    if (version_of(request))
        (void)json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
    return result;
}

static json_t *answer_discover(const struct estate *estate, const struct message *request)
{
    return uncached(request, json_pack("{s[s] s{s{}} so}", "supportedVersions", STATELESS_VERSION, "capabilities",
                                       "tools", "instructions", instructions(estate)));
}

static json_t *answer_list(const struct message *request)
{
    json_auto_t *list = json_array();
    for (const struct tool *tool = tools; tool->name; tool++)
        if (json_array_append_new(list, tool_to_json(tool)) < 0)
            return NULL;
    return uncached(request, json_pack("{sO}", "tools", list));
}

static json_t *version_refuse(const struct message *request, const char *version)
{
    json_t *reply = message_error(request->id, RPC_UNSUPPORTED_VERSION, "unsupported protocol version");
    (void)json_object_set_new(json_object_get(reply, "error"), "data",
                              json_pack("{s[s] ss}", "supported", STATELESS_VERSION, "requested", version));
    return reply;
}

json_t *protocol_answer(const struct estate *estate, const struct message *request, const struct tool **tool)
{
    const char *version = version_of(request);
    if (version && strcmp(version, STATELESS_VERSION) != 0)
        return version_refuse(request, version);

    if (strcmp(request->method, "initialize") == 0)
        return protocol_reply(request, answer_initialize(estate, request));
    if (strcmp(request->method, "server/discover") == 0)
        return protocol_reply(request, answer_discover(estate, request));
    if (strcmp(request->method, "ping") == 0)
        return protocol_reply(request, json_object());
    if (strcmp(request->method, "tools/list") == 0)
        return protocol_reply(request, answer_list(request));
    if (strcmp(request->method, "tools/call") != 0)
        return message_error(request->id, RPC_METHOD_NOT_FOUND, "there is no method \"%.64s\"", request->method);

    struct error err = { 0 };
    if (tool_find(field_text(request->params, "name"), tool, &err) < 0)
        return message_error(request->id, RPC_INVALID_PARAMS, "%s", err.message);
    return NULL;
}

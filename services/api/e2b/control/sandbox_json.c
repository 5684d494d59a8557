#include "services/api/e2b/control/sandbox_json.h"

#include "lib/text.h"
#include "services/api/core/access.h"
#include "services/api/json/value.h"

#include <inttypes.h>
#include <string.h>

const char *const e2b_state_names[] = { [E2B_RUNNING] = "running", [E2B_PAUSED] = "paused", NULL };

enum e2b_state e2b_state_of(const Bus__Sandbox *sandbox)
{
    switch (sandbox->state) {
    case BUS__SANDBOX__STATE__SUSPENDING:
    case BUS__SANDBOX__STATE__SUSPENDED:
    case BUS__SANDBOX__STATE__STOPPING:
    case BUS__SANDBOX__STATE__STOPPED:
    case BUS__SANDBOX__STATE__FAILED:
        return E2B_PAUSED;
    case BUS__SANDBOX__STATE__DELETING:
    case BUS__SANDBOX__STATE__DELETED:
        return E2B_GONE;
    default:
        return E2B_RUNNING;
    }
}

struct e2b_template_id e2b_template_id_of(const Bus__Sandbox *sandbox)
{
    const struct e2b_id snapshot = e2b_id_of(sandbox->snapshot_id);
    struct e2b_template_id id;
    (void)text_copy(id.text, sizeof(id.text), snapshot.text[0] ? snapshot.text : sandbox->template_name);
    return id;
}

/* An address has no names below it, but browsers and curl take any name below localhost for this host. */
static json_t *domain_of(const struct e2b_request *request)
{
    const char *host = http_header(request->http, "Host");
    if (request->sandbox_domain[0] || !host)
        return value_text_or_null(request->sandbox_domain);
    const char *port = *host == '[' ? host + strcspn(host, "]") : host + strspn(host, "0123456789.");
    port += *port == ']';
    return *port && *port != ':' ? value_text(host) : json_sprintf("localhost%s", port);
}

static json_t *common_to_json(const Bus__Sandbox *sandbox)
{
    const Bus__Resources *size = sandbox->resources ? sandbox->resources : &(Bus__Resources)BUS__RESOURCES__INIT;
    const struct member members[] = {
        { "sandboxID", value_text(e2b_id_of(sandbox->id).text) },
        { "templateID", value_text(e2b_template_id_of(sandbox).text) },
        { "alias", value_text(sandbox->template_name) },
        { "clientID", value_text("berth") },
        { "envdVersion", value_text(E2B_ENVD_VERSION) },
        { "cpuCount", value_u64(size->vcpu) },
        { "memoryMB", value_u64(size->memory_mib) },
        { "diskSizeMB", value_u64(size->disk_mib) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

/* Takes the references to both. */
static json_t *join(json_t *object, json_t *more)
{
    CLEANUP(json_decrefp) json_t *owned = object;
    return json_object_update_new(owned, more) < 0 ? NULL : TAKE(owned);
}

json_t *e2b_sandbox_to_json(const struct e2b_request *request, const Bus__Sandbox *sandbox)
{
    bool is_public = sandbox->ingress && sandbox->ingress->is_public;
    const struct member members[] = {
        { "domain", domain_of(request) },
        { "envdAccessToken", value_text(access_token_of(sandbox, ACCESS_DAEMON).text) },
        { is_public ? NULL : "trafficAccessToken", value_text(access_token_of(sandbox, ACCESS_TRAFFIC).text) },
    };
    return join(common_to_json(sandbox), value_object(members, ARRAY_SIZE(members)));
}

/* Here every value is text. */
static json_t *metadata_to_json(const Bus__Sandbox *sandbox)
{
    CLEANUP(json_decrefp) json_t *metadata = json_object();
    for (size_t i = 0; i < sandbox->n_metadata; i++) {
        const Bus__MetadataEntry *entry = sandbox->metadata[i];
        json_t *value;
        if (entry->value_case == BUS__METADATA_ENTRY__VALUE_TEXT)
            value = value_text(entry->text);
        else if (entry->value_case == BUS__METADATA_ENTRY__VALUE_FLAG)
            value = value_text(entry->flag ? "true" : "false");
        else
            value = json_sprintf("%" PRId64, entry->number);
        if (json_object_set_new(metadata, entry->key, value) < 0)
            return NULL;
    }
    return TAKE(metadata);
}

/* Of this run, or of the last. For a sandbox with no lifetime, its idle deadline. */
static uint64_t end_ms_of(const Bus__Sandbox *sandbox)
{
    const Bus__Lifetime *lifetime = sandbox->lifetime;
    if (!lifetime)
        return sandbox->expires_at_ms ? sandbox->expires_at_ms : sandbox->created_at_ms;
    if (lifetime->ends_at_ms)
        return lifetime->ends_at_ms;
    return lifetime->ended_at_ms ? lifetime->ended_at_ms : sandbox->created_at_ms + lifetime->timeout_ms;
}

json_t *e2b_listed_to_json(const Bus__Sandbox *sandbox)
{
    uint64_t retention_ms = sandbox->lifetime ? sandbox->lifetime->retention_ms : 0;
    bool is_counting = retention_ms && sandbox->lifetime->ended_at_ms;
    const struct member members[] = {
        { "state", value_text(e2b_state_names[e2b_state_of(sandbox) == E2B_RUNNING ? E2B_RUNNING : E2B_PAUSED]) },
        { "startedAt", value_time((int64_t)sandbox->created_at_ms) },
        { "endAt", value_time((int64_t)end_ms_of(sandbox)) },
        { "metadata", metadata_to_json(sandbox) },
        { "pausedRetentionSeconds", retention_ms ? value_u64(retention_ms / 1000) : json_null() },
        { "expiresAt", value_time(is_counting ? (int64_t)(sandbox->lifetime->ended_at_ms + retention_ms) : 0) },
    };
    return join(common_to_json(sandbox), value_object(members, ARRAY_SIZE(members)));
}

json_t *e2b_detail_to_json(const struct e2b_request *request, const Bus__Sandbox *sandbox)
{
    const Bus__Lifetime *lifetime = sandbox->lifetime;
    bool kills = lifetime ? lifetime->ending == BUS__LIFETIME__ENDING__DELETE : sandbox->idle && sandbox->idle->deletes;
    const char *mode = sandbox->state == BUS__SANDBOX__STATE__SUSPENDED ? "full"
                       : sandbox->state == BUS__SANDBOX__STATE__STOPPED ? "filesystem"
                                                                        : NULL;
    return join(join(e2b_listed_to_json(sandbox), e2b_sandbox_to_json(request, sandbox)),
                json_pack("{s{ss sb} ss*}", "lifecycle", "onTimeout", kills ? "kill" : "pause", "autoResume",
                          !lifetime || lifetime->wakes_on_use, "pauseMode", mode));
}

#include "services/api/native/hosts/hosts.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/drain.h"
#include "services/api/core/fleet.h"
#include "services/api/json/value.h"
#include "services/api/native/failure.h"
#include "services/api/native/page.h"
#include "services/api/native/record_json.h"

#include <string.h>

static json_t *host_to_json(const Bus__Host *host)
{
    const struct member members[] = {
        { "name", value_text(host->name) },
        { "state", json_string(host_state(host)) },
        { "labels", labels_to_json(host->labels, host->n_labels) },
        { "driver", value_text(host->driver) },
        { "accel", value_text(host->accel) },
        { "compatibility", value_text(host->compatibility) },
        { "memory_total_mib", value_u64(host->memory_total_mib) },
        { "memory_free_mib", value_u64(host->memory_free_mib) },
        { "vcpu_used", value_u64(host->vcpu_used) },
        { "vcpu_max", host->vcpu_max ? value_u64(host->vcpu_max) : json_null() },
        { "sandboxes_live", value_u64(host->sandboxes_live) },
        { "sandboxes_max", value_u64(host->sandboxes_max) },
    };
    return value_object(members, ARRAY_SIZE(members));
}

struct host_page {
    struct page page;
    json_t *data;
    struct page_position last;
    bool has_more;
};

static int page_add(void *context, const void *record)
{
    struct host_page *found = context;
    const Bus__Host *host = record;
    if (strcmp(host->name, found->page.after.id) <= 0)
        return 1;
    found->has_more = json_array_size(found->data) == found->page.limit;
    if (found->has_more)
        return 0;
    (void)text_copy(found->last.id, sizeof(found->last.id), host->name);
    return json_array_append_new(found->data, host_to_json(host)) < 0 ? -ENOMEM : 1;
}

int handle_host_list(struct request *request, struct error *err)
{
    CLEANUP(json_decrefp) json_t *data = json_array();
    struct host_page found = { .data = data };
    int r = page_parse(request, "hosts", &found.page, err);
    if (r == 0)
        r = fleet_visit(request->core, page_add, &found, err);
    return r < 0 ? r : page_reply(request, &found.page, TAKE(data), found.has_more ? &found.last : NULL, err);
}

static int request_host(struct request *request, Bus__Host **out, struct error *err)
{
    return fleet_find(request->core, request_param(request, "host"), true, out, err);
}

int handle_host_get(struct request *request, struct error *err)
{
    CLEANUP(message_freep) Bus__Host *host = NULL;
    int r = request_host(request, &host, err);
    return r < 0 ? r : request_reply(request, 200, host_to_json(host), err);
}

static int cordon_set(struct request *request, bool is_cordoned, struct error *err)
{
    CLEANUP(message_freep) Bus__Host *host = NULL;
    int r = request_host(request, &host, err);
    if (r == 0)
        r = fleet_cordon(request->core, host, is_cordoned, err);
    return r < 0 ? r : handle_host_get(request, err);
}

int handle_host_cordon(struct request *request, struct error *err)
{
    return cordon_set(request, true, err);
}

int handle_host_uncordon(struct request *request, struct error *err)
{
    return cordon_set(request, false, err);
}

int handle_host_rebuild(struct request *request, struct error *err)
{
    int r = fleet_rebuild(request->core, request_param(request, "host"), err);
    return r < 0 ? r : http_reply(request->http, 204, NULL, "", 0, err);
}

static json_t *departure_to_json(const struct departure *departure)
{
    static const char *const statuses[] = {
        [DEPARTURE_WAITING] = "waiting", [DEPARTURE_MOVING] = "moving",   [DEPARTURE_MOVED] = "moved",
        [DEPARTURE_MOVABLE] = "movable", [DEPARTURE_BLOCKED] = "blocked", [DEPARTURE_DELETED] = "deleted",
    };
    const struct relocation *relocation = &departure->relocation;
    bool is_blocked = departure->status == DEPARTURE_BLOCKED;
    const struct member members[] = {
        { "sandbox_id", json_string(relocation->sandbox.id.text) },
        { "tenant_id", json_string(relocation->sandbox.tenant.text) },
        { "status", json_string(statuses[departure->status]) },
        { "destination", value_text_or_null(relocation->host) },
        { "code", value_text_or_null(is_blocked ? failure_code(&departure->why) : "") },
        { "reason", value_text_or_null(is_blocked ? departure->why.message : "") },
    };
    return value_object(members, ARRAY_SIZE(members));
}

int handle_host_drain(struct request *request, struct error *err)
{
    bool is_dry_run = false;
    CLEANUP(message_freep) Bus__Host *host = NULL;
    CLEANUP(drain_clear) struct drain drain = { 0 };
    int r = request_query_flag(request, "dry_run", &is_dry_run, err);
    if (r == 0)
        r = request_host(request, &host, err);
    if (r == 0 && !is_dry_run && !host->is_lost)
        r = fleet_cordon(request->core, host, true, err);
    if (r == 0)
        r = drain_round(request->core, host->name, is_dry_run, &drain, err);
    if (r < 0)
        return r;

    CLEANUP(json_decrefp) json_t *data = json_array();
    for (size_t i = 0; i < drain.count; i++)
        if (json_array_append_new(data, departure_to_json(&drain.departures[i])) < 0)
            return error_no_memory(err);
    return request_reply(request, 200,
                         json_pack("{sO so}", "sandboxes", data, "unlisted", value_u64(drain.unlisted_count)), err);
}

int handle_host_forget(struct request *request, struct error *err)
{
    bool is_forced = false;
    CLEANUP(message_freep) Bus__Host *host = NULL;
    int r = request_query_flag(request, "force", &is_forced, err);
    if (r == 0)
        r = request_host(request, &host, err);
    if (r == 0)
        r = fleet_forget(request->core, host, is_forced, err);
    return r < 0 ? r : http_reply(request->http, 204, NULL, "", 0, err);
}

/* Which of a tenant's sandboxes have an audit log, deleted ones included. Every host is asked. */
#include "lib/text.h"
#include "proto/tenant.pb-c.h"
#include "services/api/core/canvass.h"
#include "services/api/json/value.h"
#include "services/api/native/page.h"
#include "services/api/native/tenants/tenants.h"

#include <string.h>

struct gathering {
    size_t limit;
    struct buffer ids; /* In order, and no more than the limit. */
    bool has_more;
    json_t *unreached;
};

static int by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

static int gather(void *context, const char *host, const void *reply, const struct error *failure)
{
    struct gathering *gathering = context;
    const Bus__SandboxIds *page = reply;
    if (failure)
        return json_array_append_new(gathering->unreached, json_string(host)) < 0 ? -ENOMEM : 0;
    for (size_t i = 0; i < page->n_ids; i++) {
        struct sandbox_id id = { "" };
        if (sandbox_id_parse(page->ids[i], &id) == 0 && buffer_append(&gathering->ids, &id, sizeof(id)) < 0)
            return -ENOMEM;
    }
    struct sandbox_id *ids = (struct sandbox_id *)gathering->ids.data;
    size_t count = gathering->ids.size / sizeof(*ids), kept = 0;
    if (count > 0)
        qsort(ids, count, sizeof(*ids), by_text);
    /* A sandbox that is moving is on two hosts. */
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || by_text(&ids[i], &ids[kept - 1]) != 0)
            ids[kept++] = ids[i];
    gathering->has_more |= page->more || kept > gathering->limit;
    gathering->ids.size = (kept > gathering->limit ? gathering->limit : kept) * sizeof(*ids);
    return 0;
}

static void gathering_clear(struct gathering *gathering)
{
    buffer_clear(&gathering->ids);
    json_decref(gathering->unreached);
}

int handle_audit_log_list(struct request *request, struct error *err)
{
    struct page page;
    int r = page_parse(request, "audit-logs", &page, err);
    if (r < 0 || (r = request_take_tenant(request, err)) < 0)
        return r;
    Bus__TenantRequest call = BUS__TENANT_REQUEST__INIT;
    call.tenant = request->tenant.text;
    call.after_id = page.after.id;
    CLEANUP(gathering_clear) struct gathering gathering = { page.limit, .unreached = json_array() };
    r = canvass_run(request->core,
                    &(struct canvass){ "audit_logs", &call.base, &bus__sandbox_ids__descriptor, gather, &gathering },
                    err);
    if (r < 0)
        return r;

    json_auto_t *data = json_array();
    struct page_position last = { 0 };
    for (size_t at = 0; at < gathering.ids.size; at += sizeof(struct sandbox_id)) {
        (void)text_copy(last.id, sizeof(last.id), (const char *)gathering.ids.data + at);
        if (json_array_append_new(data, json_pack("{ss}", "sandbox_id", last.id)) < 0)
            return error_no_memory(err);
    }
    json_auto_t *body = page_to_json(&page, TAKE(data), gathering.has_more && *last.id ? &last : NULL);
    if (json_object_set(body, "unreached_hosts", gathering.unreached) < 0)
        return error_no_memory(err);
    return request_reply(request, 200, TAKE(body), err);
}

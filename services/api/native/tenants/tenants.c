#include "services/api/native/tenants/tenants.h"

#include "lib/text.h"
#include "services/api/core/erasure.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/page.h"
#include "services/api/native/tenants/account_spec.h"

#include <string.h>

/* Hosts report what a tenant holds only while it has a quota. */
static int reply_with_holdings(struct request *request, const Bus__Account *account, struct error *err)
{
    Bus__Amounts held;
    bool has_quota = !amounts_are_zero(account->quota);
    int r = has_quota ? tenant_holdings(request->core, account->id, &held, err) : 0;
    if (r < 0)
        return r;
    json_auto_t *body = account_to_json(account);
    if (json_object_set_new(body, "held", has_quota ? amounts_to_json(&held, false) : json_null()) < 0)
        return error_no_memory(err);
    return request_reply(request, 200, TAKE(body), err);
}

int handle_tenant_create(struct request *request, struct error *err)
{
    CLEANUP(account_spec_clear) struct account_spec spec = { 0 };
    CLEANUP(message_freep) Bus__Account *account = NULL;
    int r = field_require(request->body, "name", err);
    if (r < 0 || (r = account_spec_parse(request->body, &spec, err)) < 0)
        return r;
    spec.request.change_id = request->claim.uuid;
    r = tenant_create(request->core, &spec.request, &account, err);
    return r < 0 ? r : request_reply(request, 201, account_to_json(account), err);
}

struct tenant_page {
    struct page page;
    json_t *data;
    struct page_position last;
    bool has_more;
};

static int page_add(void *context, const void *record)
{
    struct tenant_page *found = context;
    const Bus__Account *account = record;
    found->has_more = json_array_size(found->data) == found->page.limit;
    if (found->has_more)
        return 0;
    (void)text_copy(found->last.id, sizeof(found->last.id), account->name);
    return json_array_append_new(found->data, account_to_json(account)) < 0 ? -ENOMEM : 1;
}

int handle_tenant_list(struct request *request, struct error *err)
{
    json_auto_t *data = json_array();
    struct tenant_page found = { .data = data };
    int r = page_parse(request, "tenants", &found.page, err);
    if (r == 0)
        r = tenants_visit(request->core, found.page.after.id, page_add, &found, err);
    return r < 0 ? r : page_reply(request, &found.page, TAKE(data), found.has_more ? &found.last : NULL, err);
}

static int describe(struct request *request, const char *reference, struct error *err)
{
    CLEANUP(message_freep) Bus__Account *account = NULL;
    int r = tenant_find(request->core, reference, &account, err);
    return r < 0 ? r : reply_with_holdings(request, account, err);
}

int handle_tenant_get(struct request *request, struct error *err)
{
    return describe(request, request_param(request, "tenant"), err);
}

int handle_tenant_get_own(struct request *request, struct error *err)
{
    return describe(request, request->tenant.text, err);
}

int handle_tenant_update(struct request *request, struct error *err)
{
    if (field_get(request->body, "name"))
        return field_refuse(err, "name", "cannot be changed");
    CLEANUP(account_spec_clear) struct account_spec spec = { 0 };
    CLEANUP(message_freep) Bus__Account *account = NULL;
    int r = account_spec_parse(request->body, &spec, err);
    if (r < 0)
        return r;
    spec.request.reference = request_param(request, "tenant");
    spec.request.change_id = request->claim.uuid;
    r = tenant_update(request->core, &spec.request, &account, err);
    return r < 0 ? r : reply_with_holdings(request, account, err);
}

static int state_set(struct request *request, Bus__Account__State state, struct error *err)
{
    CLEANUP(message_freep) Bus__Account *found = NULL;
    CLEANUP(message_freep) Bus__Account *account = NULL;
    int r = tenant_find(request->core, request_param(request, "tenant"), &found, err);
    if (r < 0)
        return r;
    if (state != BUS__ACCOUNT__STATE__ACTIVE && strcmp(found->id, request->tenant.text) == 0)
        return error_refuse(err, ERROR_PRECONDITION, "this key is that tenant's, and could not resume it afterwards");
    r = tenant_set_state(request->core, found->id, state, &account, err);
    return r < 0 ? r : request_reply(request, 200, account_to_json(account), err);
}

int handle_tenant_suspend(struct request *request, struct error *err)
{
    return state_set(request, BUS__ACCOUNT__STATE__SUSPENDED, err);
}

int handle_tenant_resume(struct request *request, struct error *err)
{
    return state_set(request, BUS__ACCOUNT__STATE__ACTIVE, err);
}

int handle_tenant_erase(struct request *request, struct error *err)
{
    CLEANUP(message_freep) Bus__Account *account = NULL;
    int r = erasure_round(request->core, request_param(request, "tenant"), &account, err);
    if (r < 0)
        return r;
    return request_reply(request, account->state == BUS__ACCOUNT__STATE__ERASED ? 200 : 202, account_to_json(account),
                         err);
}

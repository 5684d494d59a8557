#include "services/api/core/erasure.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/core/canvass.h"
#include "services/api/core/directory.h"
#include "services/api/core/snapshot.h"
#include "services/api/core/template/template.h"

#define ROUND_MS 20000

/* Each removes one thing. It returns 1 if it has, 0 if none is left, or a negative errno. */
typedef int remove_fn(struct core *core, struct tenant_id tenant, struct error *err);

static int note_sandbox(void *id, const void *sandbox)
{
    return sandbox_id_parse(((const Bus__Sandbox *)sandbox)->id, id);
}

static int sandbox_remove(struct core *core, struct tenant_id tenant, struct error *err)
{
    struct sandbox_id id = { "" };
    int r = directory_list(core, &(struct directory_query){ tenant, .before_id = "" }, note_sandbox, &id, err);
    if (r < 0 || !*id.text)
        return r;
    CLEANUP(claim_clear) struct claim claim;
    claim_init(&claim);
    Bus__ActRequest act = BUS__ACT_REQUEST__INIT;
    act.action = BUS__OPERATION__ACTION__DELETE;
    r = operation_perform(&(struct operation_caller){ core, tenant, &claim, true, -1 }, id, &act, NULL, err);
    return r < 0 && err->kind != ERROR_NOT_FOUND ? error_wrap(err, r, "cannot delete %s", id.text) : 1;
}

static int note_template(void *context, const Bus__OwnTemplate *template)
{
    struct template_ref *ref = context;
    return text_copy(ref->name, sizeof(ref->name), template->name);
}

static int template_remove(struct core *core, struct tenant_id tenant, struct error *err)
{
    struct template_ref ref = { core, tenant };
    int r = template_list(&ref, note_template, &ref, err);
    if (r < 0 || !*ref.name)
        return r;
    r = template_delete(&ref, err);
    return r < 0 && err->kind != ERROR_NOT_FOUND ? error_wrap(err, r, "cannot delete the template %s", ref.name) : 1;
}

static int note_snapshot(void *id, const void *snapshot)
{
    return snapshot_id_parse(((const Bus__Snapshot *)snapshot)->id, id);
}

static int snapshot_remove(struct core *core, struct tenant_id tenant, struct error *err)
{
    struct snapshot_id id = { "" };
    int r = snapshot_list(core, &(struct snapshot_query){ tenant, .before_id = "" }, note_snapshot, &id, err);
    if (r < 0 || !*id.text)
        return r;
    r = snapshot_delete(core, tenant, id, err);
    return r < 0 && err->kind != ERROR_NOT_FOUND ? error_wrap(err, r, "cannot delete %s", id.text) : 1;
}

static int note_failure(void *context, const char *host, const void *reply, const struct error *failure)
{
    (void)reply;
    if (failure)
        error_format(context, ERROR_UNAVAILABLE, 0, "host %s has not erased the tenant: %s", host, failure->message);
    return 0;
}

static int hosts_erase(struct core *core, struct tenant_id tenant, struct error *err)
{
    Bus__TenantRequest request = BUS__TENANT_REQUEST__INIT;
    request.tenant = tenant.text;
    struct error failure = { 0 };
    struct canvass canvass = { "tenant_erase", &request.base, &bus__empty__descriptor, note_failure, &failure };
    int r = canvass_run(core, &canvass, err);
    if (r < 0 || !*failure.message)
        return r;
    *err = failure;
    return -EIO;
}

/* The broker would refuse an active tenant too, but a slow one might get to its copy after a suspension. */
static int erasure_begin(struct core *core, const char *reference, Bus__Account **out, struct error *err)
{
    CLEANUP(message_freep) Bus__Account *found = NULL;
    int r = tenant_find(core, reference, &found, err);
    if (r < 0)
        return r;
    if (found->state == BUS__ACCOUNT__STATE__ACTIVE)
        return error_refuse(err, ERROR_PRECONDITION, "suspend the tenant \"%s\" before erasing it", found->name);
    return tenant_set_state(core, found->id, BUS__ACCOUNT__STATE__ERASING, out, err);
}

int erasure_round(struct core *core, const char *reference, Bus__Account **out, struct error *err)
{
    static remove_fn *const removals[] = { template_remove, sandbox_remove, snapshot_remove, hosts_erase };
    struct deadline deadline = deadline_in(ROUND_MS);
    CLEANUP(message_freep) Bus__Account *account = NULL;
    struct tenant_id tenant;
    int r = erasure_begin(core, reference, &account, err);
    if (r < 0)
        return r;
    (void)text_copy(tenant.text, sizeof(tenant.text), account->id);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(removals); i++)
        while ((r = removals[i](core, tenant, err)) > 0 && !deadline_passed(deadline))
            continue;
    if (r > 0)
        *out = TAKE(account);
    return r == 0 ? tenant_set_state(core, tenant.text, BUS__ACCOUNT__STATE__ERASED, out, err) : r < 0 ? r : 0;
}

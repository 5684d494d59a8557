#include "services/api/core/tenant.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/mirror.h"
#include "proto/registry.pb-c.h"
#include "services/api/core/canvass.h"
#include "services/api/core/throttle.h"
#include "services/api/core/ticket.h"

static int store_account(struct mirror *mirror, const char *id, const void *value, struct error *err)
{
    const Bus__Account *account = value;
    const char *name = account->state == BUS__ACCOUNT__STATE__ERASED ? NULL : account->name;
    return sql_run(mirror->sql, "REPLACE INTO records VALUES (?, ?, ?)",
                   SQL_ARGS(SQL_TEXT(id), SQL_TEXT(name), SQL_MESSAGE(account)), err);
}

int tenants_start(struct bus *bus, struct mirror **out, struct error *err)
{
    static const struct mirror_kind kind = {
        .bucket = BUCKET_TENANTS,
        .type = &bus__account__descriptor,
        .schema = "CREATE TABLE records (key TEXT PRIMARY KEY, name TEXT, record BLOB);"
                  "CREATE INDEX by_name ON records (name)",
        .store = store_account,
    };
    return mirror_start(bus, &kind, out, err);
}

int tenant_admit(struct core *core, struct tenant_id tenant, bool counts, struct error *err)
{
    CLEANUP(message_freep) Bus__Account *account = NULL;
    int r = mirror_visit(core->tenants, "SELECT record FROM records WHERE key = ?", SQL_ARGS(SQL_TEXT(tenant.text)),
                         mirror_copy_record, &account, err);
    if (r == 0 && !account)
        r = account_read(core->bus, tenant.text, &account, err);
    if (r < 0 || (r = account_check_active(account->state, err)) < 0 || (r = ticket_enter(tenant, !counts, err)) < 0)
        return r;
    return counts && account->requests_per_minute ? throttle_pass(core->bus, tenant, account->requests_per_minute, err)
                                                  : 0;
}

int tenants_visit(struct core *core, const char *after_name, int (*visit)(void *context, const void *account),
                  void *context, struct error *err)
{
    int r = bucket_watch_catch_up(core->tenants->watch, deadline_in(CORE_CALL_MS), err);
    if (r < 0)
        return r;
    return mirror_visit(core->tenants, "SELECT record FROM records WHERE name > ? ORDER BY name",
                        SQL_ARGS(SQL_TEXT(after_name)), visit, context, err);
}

static int ask(struct core *core, const char *subject, const Bus__AccountRequest *request, Bus__Account **out,
               struct error *err)
{
    return bus_call(core->bus, subject, &request->base, &bus__account__descriptor, out, deadline_in(CORE_CALL_MS), err);
}

int tenant_find(struct core *core, const char *reference, Bus__Account **out, struct error *err)
{
    Bus__AccountRequest request = BUS__ACCOUNT_REQUEST__INIT;
    request.reference = reference;
    return ask(core, SUBJECT_BROKER ".account_get", &request, out, err);
}

int tenant_create(struct core *core, const Bus__AccountRequest *request, Bus__Account **out, struct error *err)
{
    return ask(core, SUBJECT_BROKER ".account_create", request, out, err);
}

static int note_silence(void *tenant, const char *host, const void *reply, const struct error *failure)
{
    (void)reply;
    if (failure)
        log_warn("%s: host %s has yet to learn of the change: %s", (const char *)tenant, host, failure->message);
    return 0;
}

int tenant_update(struct core *core, const Bus__AccountRequest *request, Bus__Account **out, struct error *err)
{
    CLEANUP(message_freep) Bus__Account *found = NULL;
    int r = tenant_find(core, request->reference, &found, err);
    if (r < 0)
        return r;
    /* The name may be another tenant's by the time that a slow broker gets to its copy of the request. */
    Bus__AccountRequest by_id = *request;
    by_id.reference = found->id;
    CLEANUP(message_freep) Bus__Account *account = NULL;
    r = ask(core, SUBJECT_BROKER ".account_update", &by_id, &account, err);
    if (r < 0 || (r = bucket_watch_catch_up(core->tenants->watch, deadline_in(CORE_CALL_MS), err)) < 0)
        return r;
    Bus__TenantRequest review = BUS__TENANT_REQUEST__INIT;
    review.tenant = account->id;
    struct canvass canvass = { "tenant_review", &review.base, &bus__empty__descriptor, note_silence,
                               (char *)account->id };
    r = canvass_run(core, &canvass, err);
    if (r == 0)
        *out = TAKE(account);
    return r;
}

int tenant_set_state(struct core *core, const char *reference, Bus__Account__State state, Bus__Account **out,
                     struct error *err)
{
    char change_id[ID_SIZE];
    id_generate("", change_id);
    Bus__Account wanted = BUS__ACCOUNT__INIT;
    wanted.state = state;
    Bus__AccountRequest request = BUS__ACCOUNT_REQUEST__INIT;
    request.reference = reference;
    request.change_id = change_id;
    request.account = &wanted;
    request.fields = (const char *[]){ "state" };
    request.n_fields = 1;
    return tenant_update(core, &request, out, err);
}

int tenant_holdings(struct core *core, const char *tenant, Bus__Amounts *out, struct error *err)
{
    CLEANUP(message_freep) Bus__Allotments *all = NULL;
    int r = bucket_get(core->bus, BUCKET_ALLOTMENTS, tenant, &bus__allotments__descriptor, &all, NULL, err);
    bus__amounts__init(out);
    for (size_t j = 0; all && j < all->n_entries; j++)
        for (size_t i = 0; i < AMOUNT_COUNT; i++)
            amount_set(out, i, amount_get(out, i) + amount_get(all->entries[j]->held, i));
    return r == -ENOENT ? 0 : r;
}

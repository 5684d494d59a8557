#include "services/credbroker/accounts.h"

#include "lib/account.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/credbroker/copies.h"
#include "services/credbroker/erasure.h"

#include <string.h>

struct change {
    const Bus__AccountRequest *request;
    struct tenant_id id;
};

static int account_write(const struct entry *entry, const struct change *change, Bus__Account *account,
                         struct error *err)
{
    Bus__Record next = BUS__RECORD__INIT;
    next.tenant = change->id.text;
    next.body_case = BUS__RECORD__BODY_ACCOUNT;
    next.account = account;
    return entry_write(entry, change->request->change_id, &next, err);
}

int account_find(struct store *store, const char *reference, struct entry *out, struct error *err)
{
    struct tenant_id id = { "" };
    int r = 0;
    if (tenant_id_parse(reference, &id) < 0 && name_is_valid(reference) &&
        (r = store_read(store, record_key_of("tenant", reference), out, err)) == 0 &&
        out->record->body_case == BUS__RECORD__BODY_NAMING)
        text_copy(id.text, sizeof(id.text), out->record->tenant);
    if (r == 0 && *id.text)
        r = store_read(store, record_key_of("account", id.text), out, err);
    if (r == 0 && (!*id.text || out->record->body_case != BUS__RECORD__BODY_ACCOUNT))
        return error_refuse(err, ERROR_NOT_FOUND, "there is no tenant \"%.64s\"", reference);
    return r;
}

static int name_take(const struct entry *entry, void *context, struct error *err)
{
    struct change *change = context;
    const Bus__AccountRequest *request = change->request;
    if (entry->record->body_case == BUS__RECORD__BODY_NAMING) {
        if (*request->change_id && strcmp(entry->record->tenant, change->id.text) != 0)
            return error_refuse(err, ERROR_CONFLICT, "the tenant \"%s\" exists", request->reference);
        return text_copy(change->id.text, sizeof(change->id.text), entry->record->tenant);
    }
    Bus__Tenant naming = BUS__TENANT__INIT;
    naming.name = request->reference;
    naming.created_at_ms = clock_unix_ms();
    Bus__Record next = BUS__RECORD__INIT;
    next.tenant = change->id.text;
    next.body_case = BUS__RECORD__BODY_NAMING;
    next.naming = &naming;
    return entry_write(entry, request->change_id, &next, err);
}

static int account_open(const struct entry *entry, void *context, struct error *err)
{
    const struct change *change = context;
    if (entry->record->body_case == BUS__RECORD__BODY_ACCOUNT)
        return 0;
    Bus__Account account = change->request->account ? *change->request->account : (Bus__Account)BUS__ACCOUNT__INIT;
    account.format = RECORD_FORMAT;
    account.id = change->id.text;
    account.name = change->request->reference;
    account.state = BUS__ACCOUNT__STATE__ACTIVE;
    account.created_at_ms = clock_unix_ms();
    return account_write(entry, change, &account, err);
}

int account_create(struct store *store, const Bus__AccountRequest *request, struct entry *out, struct error *err)
{
    struct change change = { request, tenant_id_new() };
    if (!name_is_valid(request->reference) || tenant_id_parse(request->reference, &(struct tenant_id){ "" }) == 0)
        return error_refuse(err, ERROR_INVALID, "a tenant's name is 1 to %d letters, digits, - and _, and not an ID",
                            NAME_SIZE - 1);
    if (*request->change_id && tenant_id_parse(record_key_of("ten", request->change_id).text, &change.id) < 0)
        return error_refuse(err, ERROR_INVALID, "the change's ID is not a UUID");

    int r =
        store_change(store, record_key_of("tenant", request->reference), request->change_id, name_take, &change, err);
    struct record_key key = record_key_of("account", change.id.text);
    if (r == 0)
        r = store_change(store, key, "", account_open, &change, err);
    return r < 0 ? r : copy_publish(store, key, out, err);
}

static bool is_listed(const Bus__AccountRequest *request, const char *field)
{
    for (size_t i = 0; i < request->n_fields; i++)
        if (strcmp(request->fields[i], field) == 0)
            return true;
    return false;
}

/* Erasing starts only from a suspension, so that it takes two mistakes. There is no way back from it. */
static int state_check(const Bus__Account *account, Bus__Account__State wanted, struct error *err)
{
    if (account->state >= BUS__ACCOUNT__STATE__ERASING && wanted < BUS__ACCOUNT__STATE__ERASING)
        return error_refuse(err, ERROR_PRECONDITION, "the tenant \"%s\" is erased, or is being", account->name);
    if (wanted > account->state + 1)
        return error_refuse(err, ERROR_PRECONDITION, "suspend the tenant \"%s\" before erasing it", account->name);
    return 0;
}

static int account_amend(const struct entry *entry, void *context, struct error *err)
{
    const struct change *change = context;
    const Bus__AccountRequest *request = change->request;
    const Bus__Account *wanted = request->account;
    Bus__Account account = *entry->record->account;
    int r = state_check(&account, is_listed(request, "state") ? wanted->state : BUS__ACCOUNT__STATE__ACTIVE, err);
    if (r < 0)
        return r;
    if (is_listed(request, "state") && account.state != BUS__ACCOUNT__STATE__ERASED)
        account.state = wanted->state;
    if (is_listed(request, "allow_private"))
        account.allow_private = wanted->allow_private;
    if (is_listed(request, "requests_per_minute"))
        account.requests_per_minute = wanted->requests_per_minute;
    Bus__Amounts quota = BUS__AMOUNTS__INIT;
    for (size_t i = 0; i < AMOUNT_COUNT; i++)
        amount_set(&quota, i, amount_get(is_listed(request, amount_names[i]) ? wanted->quota : account.quota, i));
    account.quota = &quota;
    return account_write(entry, change, &account, err);
}

int account_update(struct store *store, const Bus__AccountRequest *request, struct entry *out, struct error *err)
{
    int r = request->account ? account_find(store, request->reference, out, err)
                             : error_refuse(err, ERROR_INVALID, "the request has no account");
    if (r < 0)
        return r;
    const Bus__Account *account = out->record->account;
    struct change change = { request };
    text_copy(change.id.text, sizeof(change.id.text), account->id);
    bool erases = is_listed(request, "state") && request->account->state == BUS__ACCOUNT__STATE__ERASED;
    if (erases && ((r = state_check(account, BUS__ACCOUNT__STATE__ERASED, err)) < 0 ||
                   (r = erasure_run(store, account, err)) < 0))
        return r;
    r = store_change(store, out->key, request->change_id, account_amend, &change, err);
    if (r == 0)
        r = copy_publish(store, out->key, out, err);
    /* Last, since the operator may know it only by its name, and has to repeat an erasure that fails. */
    return r == 0 && erases ? erasure_free_name(store, out->record->account, err) : r;
}

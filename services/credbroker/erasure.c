#include "services/credbroker/erasure.h"

#include "lib/cleanup.h"
#include "services/credbroker/keys.h"

#include <string.h>

static int record_empty(const struct entry *entry, void *tenant, struct error *err)
{
    if (entry->record->body_case == BUS__RECORD__BODY__NOT_SET || strcmp(entry->record->tenant, tenant) != 0)
        return 0;
    Bus__Record mark = BUS__RECORD__INIT;
    mark.tenant = tenant;
    return entry_write(entry, "", &mark, err);
}

static int row_erase(struct store *store, const struct row *row, struct error *err)
{
    const Bus__Record *record = row->record;
    if (record->body_case == BUS__RECORD__BODY_SECRET || record->body_case == BUS__RECORD__BODY_TENANT_KEY)
        return store_change(store, row->key, "", record_empty, (char *)record->tenant, err);
    if (record->body_case != BUS__RECORD__BODY_API_KEY)
        return 0;
    Bus__KeyRequest request = BUS__KEY_REQUEST__INIT;
    struct record_key id = key_id_of(row->key);
    request.tenant = record->tenant;
    request.id = id.text;
    request.is_from_operator = true;
    CLEANUP(entry_clear) struct entry key = { 0 };
    return key_revoke(store, &request, &key, err);
}

int erasure_run(struct store *store, const Bus__Account *account, struct error *err)
{
    CLEANUP(row_clear) struct row row = { 0 };
    int r = store_catch_up(store, err);
    while (r == 0 && (r = replica_next_of(store->replica, account->id, "", &row, err)) > 0)
        r = row_erase(store, &row, err);
    return r;
}

int erasure_free_name(struct store *store, const Bus__Account *account, struct error *err)
{
    return store_change(store, record_key_of("tenant", account->name), "", record_empty, (char *)account->id, err);
}

/* The methods for tenants and their API keys. */
#include "services/credbroker/broker.h"

#include "lib/cleanup.h"
#include "lib/log.h"
#include "services/credbroker/accounts.h"
#include "services/credbroker/keys.h"

#include <string.h>

static int account_reply(const struct bus_caller *caller, int result, const struct entry *entry)
{
    if (result == 0)
        bus_reply(caller, &entry->record->account->base);
    return result;
}

int handle_account_create(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    CLEANUP(entry_clear) struct entry entry = { 0 };
    return account_reply(caller, account_create(&broker->store, message, &entry, err), &entry);
}

int handle_account_update(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    CLEANUP(entry_clear) struct entry entry = { 0 };
    return account_reply(caller, account_update(&broker->store, message, &entry, err), &entry);
}

int handle_account_get(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__AccountRequest *request = message;
    CLEANUP(entry_clear) struct entry entry = { 0 };
    return account_reply(caller, account_find(&broker->store, request->reference, &entry, err), &entry);
}

static int key_reply(const struct bus_caller *caller, int result, const struct entry *entry, const char *deed)
{
    if (result < 0)
        return result;
    struct record_key id = key_id_of(entry->key);
    Bus__ApiKey key = *entry->record->api_key;
    key.id = id.text;
    bus_reply(caller, &key.base);
    log_info("%s of %s: %s", key.id, key.tenant, deed);
    return 0;
}

int handle_key_add(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    CLEANUP(entry_clear) struct entry entry = { 0 };
    return key_reply(caller, key_add(&broker->store, message, &entry, err), &entry, "added");
}

int handle_key_revoke(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    CLEANUP(entry_clear) struct entry entry = { 0 };
    return key_reply(caller, key_revoke(&broker->store, message, &entry, err), &entry, "revoked");
}

static int key_append(Bus__ApiKeys *list, const struct row *row, struct error *err)
{
    Bus__ApiKey **keys = reallocarray(list->keys, list->n_keys + 1, sizeof(void *));
    if (!keys)
        return error_no_memory(err);
    list->keys = keys;
    struct record_key id = key_id_of(row->key);
    Bus__ApiKey key = *row->record->api_key;
    key.id = id.text;
    if (!(keys[list->n_keys] = message_copy(&key.base)))
        return error_no_memory(err);
    list->n_keys++;
    return 0;
}

int handle_key_list(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__KeyRequest *request = message;
    CLEANUP(message_freep) Bus__ApiKeys *list = message_copy(&((Bus__ApiKeys)BUS__API_KEYS__INIT).base);
    CLEANUP(row_clear) struct row row = { 0 };
    int r = list ? store_catch_up(&broker->store, err) : error_no_memory(err);
    while (r == 0 && (r = key_next(&broker->store, request->tenant, &row, err)) > 0)
        r = strcmp(key_id_of(row.key).text, request->id) > 0 ? key_append(list, &row, err) : 0;
    if (r == 0)
        bus_reply(caller, &list->base);
    return r;
}

/* The methods by which a tenant manages its encryption key, workers get the data key, and the operator
 * rotates the master key. */
#include "services/credbroker/broker.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/credbroker/secret_store.h"

#include <string.h>

/* Each may wait for a tenant's Vault, and they must leave threads for leases. */
#define KEY_CHANGES_MAX 16

int handle_encryption_get(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__EncryptionRequest *request = message;
    CLEANUP(entry_clear) struct entry key = { 0 };
    int r = keyring_read(&broker->keyring, request->tenant, &key, err);
    if (r == 0)
        bus_reply(caller, &key.record->tenant_key->facts->base);
    return r;
}

/* Each change also finishes the resealing of an earlier one that was cut short. */
static int change_and_reply(struct broker *broker, keyring_change_fn *change, const struct bus_caller *caller,
                            const Bus__EncryptionRequest *request, struct error *err)
{
    int r = ++broker->key_changes > KEY_CHANGES_MAX
                ? error_refuse(err, ERROR_UNAVAILABLE, "%d changes of keys are under way already", KEY_CHANGES_MAX)
                : change(&broker->keyring, request, err);
    if (r == 0)
        r = secrets_reseal(&broker->keyring, request->tenant, err);
    broker->key_changes--;
    return r < 0 ? r : handle_encryption_get(broker, caller, request, err);
}

int handle_encryption_set(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    return change_and_reply(context, keyring_set, caller, message, err);
}

int handle_encryption_rotate(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    return change_and_reply(context, keyring_rotate, caller, message, err);
}

int handle_encryption_restore(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    return change_and_reply(context, keyring_restore, caller, message, err);
}

/* It waits for no Vault and no other change, so nothing can hold it up. */
int handle_encryption_withdraw(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    int r = keyring_withdraw(&broker->keyring, message, err);
    return r < 0 ? r : handle_encryption_get(broker, caller, message, err);
}

int handle_data_key(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__DataKeyRequest *request = message;
    CLEANUP(data_key_clear) struct data_key key = { 0 };
    int r = keyring_data_key(&broker->keyring, request->tenant, true, &key, err);
    Bus__DataKey reply = BUS__DATA_KEY__INIT;
    reply.key = (ProtobufCBinaryData){ key.is_set ? sizeof(key.bytes) : 0, key.bytes };
    if (r == 0)
        bus_reply(caller, &reply.base);
    return r;
}

int handle_master_rotate(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    (void)message;
    struct broker *broker = context;
    struct keyring *keyring = &broker->keyring;
    if (keyring->masters.count < 2)
        return error_refuse(err, ERROR_PRECONDITION,
                            "a broker has only one key: add the new one to every broker's file, and restart each");
    Bus__MasterRotation reply = BUS__MASTER_ROTATION__INIT;
    struct digest digest = master_keys_digest(&keyring->masters);
    reply.key_digest = digest.hex;
    CLEANUP(row_clear) struct row row = { 0 };
    int r = master_advance(&broker->store, &keyring->masters, err);
    if (r == 0)
        r = store_catch_up(&broker->store, err);
    while (r >= 0 && (r = replica_next(broker->store.replica, "", &row, err)) > 0) {
        if ((r = secret_renew(keyring, &row, err)) == 0)
            r = keyring_renew(keyring, &row, err);
        reply.resealed_count += r > 0;
    }
    if (r == 0)
        bus_reply(caller, &reply.base);
    return r;
}

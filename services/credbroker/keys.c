/* API keys. */
#include "services/credbroker/broker.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/id.h"
#include "lib/log.h"
#include "lib/text.h"
#include "services/credbroker/store.h"

static int key_publish_if_absent(void *bus, const char *hash, const Bus__ApiKey *key, struct error *err)
{
    int r = bucket_swap(bus, BUCKET_KEYS, hash, &key->base, 0, err);
    return r == -EEXIST ? 0 : r;
}

/* NATS does not sync each write, so it may come back from a power cut without the last keys. */
static int keys_republish(struct broker *broker, struct error *err)
{
    LOCK_SCOPE(sql_lock(broker->store));
    return key_store_visit(broker->store, key_publish_if_absent, broker->bus, err);
}

static void republish_run(void *broker)
{
    struct error err = { 0 };
    if (keys_republish(broker, &err) < 0)
        log_warn("cannot publish the keys again: %s", err.message);
}

static void republish_later(void *context)
{
    struct broker *broker = context;
    /* A full queue means that one is due already. */
    workqueue_submit(broker->background, republish_run, broker);
}

int handle_key_add(void *context, const struct bus_caller *caller, const void *message, struct error *err)
{
    struct broker *broker = context;
    const Bus__KeyAddRequest *request = message;
    if (!name_is_valid(request->tenant_name))
        return error_refuse(err, ERROR_INVALID, "a tenant's name is 1 to %d letters, digits, - and _", NAME_SIZE - 1);
    if (request->key_hash.len != DIGEST_BYTES)
        return error_refuse(err, ERROR_INVALID, "a key's hash has %d bytes", DIGEST_BYTES);
    char hash[2 * DIGEST_BYTES + 1];
    text_hex(request->key_hash.data, DIGEST_BYTES, hash);

    LOCK_SCOPE(sql_lock(broker->store));
    CLEANUP(message_freep) Bus__ApiKey *key = NULL;
    int r = key_store_add(broker->store, request->tenant_name, hash, &key, err);
    if (r < 0)
        return r;
    key->is_operator = request->is_operator;
    r = bucket_put(broker->bus, BUCKET_KEYS, hash, &key->base, err);
    if (r == 0)
        bus_reply(caller, &key->base);
    return r;
}

int keys_publish(struct broker *broker, struct error *err)
{
    broker->background = workqueue_new(1, 1);
    if (!broker->background)
        return error_no_memory(err);
    bus_on_reconnect(broker->bus, republish_later, broker);
    return keys_republish(broker, err);
}

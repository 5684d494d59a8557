#include "lib/data_key.h"

#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "proto/broker_store.pb-c.h"

#include <string.h>

#define REASON_WITHDRAWN "key_withdrawn"

static int record_probe(struct bus *bus, const char *key)
{
    CLEANUP(message_freep) Bus__Record *record = NULL;
    return bucket_get(bus, BUCKET_BROKER, key, &bus__record__descriptor, &record, NULL, &(struct error){ 0 });
}

/* Into a bucket that was lost, brokers put the tenants' keys back before the master key's check. */
static bool is_known_keyless(struct bus *bus, const char *tenant)
{
    char key[BUS_SUBJECT_SIZE];
    return text_format(key, sizeof(key), "keyring_%s", tenant) == 0 && record_probe(bus, "master_check") == 0 &&
           record_probe(bus, key) == -ENOENT;
}

int data_key_fetch(struct bus *bus, const char *tenant, struct deadline deadline, struct data_key *out,
                   struct error *err)
{
    Bus__DataKeyRequest request = BUS__DATA_KEY_REQUEST__INIT;
    request.tenant = tenant;
    CLEANUP(message_freep) Bus__DataKey *reply = NULL;
    int r = bus_call(bus, SUBJECT_BROKER ".data_key", &request.base, &bus__data_key__descriptor, &reply, deadline, err);
    if (r < 0 && (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_TIMEOUT) && bus_is_connected(bus) &&
        is_known_keyless(bus, tenant)) {
        *out = (struct data_key){ 0 };
        return 0;
    }
    if (r < 0)
        return data_key_is_withdrawn(err) ? r : error_wrap(err, r, "cannot get the tenant's encryption key");
    if (reply->key.len != 0 && reply->key.len != DATA_KEY_BYTES)
        return error_set(err, -EBADMSG, "the broker gave a data key of %zu bytes", reply->key.len);

    *out = (struct data_key){ .is_set = reply->key.len > 0 };
    if (out->is_set) {
        memcpy(out->bytes, reply->key.data, DATA_KEY_BYTES);
        explicit_bzero(reply->key.data, DATA_KEY_BYTES);
    }
    return 0;
}

bool data_key_is_withdrawn(const struct error *err)
{
    const char *reason = error_get_detail(err, "reason");
    return reason && strcmp(reason, REASON_WITHDRAWN) == 0;
}

int data_key_mark_withdrawn(struct error *err)
{
    err->kind = ERROR_CONFLICT;
    error_add_detail(err, "reason", REASON_WITHDRAWN);
    return error_kind_code(err->kind);
}

void data_key_clear(struct data_key *key)
{
    explicit_bzero(key, sizeof(*key));
}

#include "lib/data_key.h"

#include "lib/cleanup.h"
#include "proto/broker.pb-c.h"

#include <string.h>

#define REASON_WITHDRAWN "key_withdrawn"

int data_key_fetch(struct bus *bus, const char *tenant, struct deadline deadline, struct data_key *out,
                   struct error *err)
{
    Bus__DataKeyRequest request = BUS__DATA_KEY_REQUEST__INIT;
    request.tenant = tenant;
    CLEANUP(message_freep) Bus__DataKey *reply = NULL;
    int r = bus_call(bus, SUBJECT_BROKER ".data_key", &request.base, &bus__data_key__descriptor, &reply, deadline, err);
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

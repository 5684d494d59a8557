#include "services/credbroker/wrapping.h"

#include "lib/cleanup.h"
#include "services/credbroker/replica.h"
#include "services/credbroker/transit.h"

#include <string.h>

static struct seal_key direct_key(const struct wrapper *wrapper)
{
    struct seal_key key = { 0 };
    if (wrapper->credential.size == sizeof(key.bytes))
        memcpy(key.bytes, wrapper->credential.data, sizeof(key.bytes));
    return key;
}

int wrapping_make(const struct wrapper *wrapper, const struct seal_key *data_key, struct buffer *wrapped,
                  struct buffer *check, struct error *err)
{
    int r = seal(data_key, record_key_of("check", wrapper->tenant).text, SEAL_NOTHING, check, err);
    if (r < 0)
        return r;
    if (wrapper->transit) {
        struct outbound outbound = outbound_for(wrapper->outbound, wrapper->tenant);
        return transit_wrap(&outbound, wrapper->transit, (const char *)wrapper->credential.data, data_key, wrapped,
                            err);
    }
    CLEANUP(seal_key_clear) struct seal_key key = direct_key(wrapper);
    return seal(&key, record_key_of("wrapped", wrapper->tenant).text,
                (struct span){ data_key->bytes, sizeof(data_key->bytes) }, wrapped, err);
}

static int direct_unwrap(const struct wrapper *wrapper, struct span wrapped, struct seal_key *out, struct error *err)
{
    CLEANUP(seal_key_clear) struct seal_key key = direct_key(wrapper);
    CLEANUP(plain_clear) struct buffer plain = { 0 };
    int r = unseal(&key, record_key_of("wrapped", wrapper->tenant).text, wrapped, &plain, err);
    if (r == -ENOMEM)
        return r;
    if (r < 0 || plain.size != sizeof(out->bytes))
        return error_set(err, -EACCES, "that is not the key that the tenant's data is sealed under");
    memcpy(out->bytes, plain.data, plain.size);
    return 0;
}

static int vault_unwrap(const struct wrapper *wrapper, struct span wrapped, struct seal_key *out, struct error *err)
{
    struct outbound outbound = outbound_for(wrapper->outbound, wrapper->tenant);
    return transit_unwrap(&outbound, wrapper->transit, (const char *)wrapper->credential.data, wrapped, out, err);
}

int wrapping_open(const struct wrapper *wrapper, const Bus__TenantKey *stored, struct seal_key *out, struct error *err)
{
    struct span wrapped = span_of_field(stored->wrapped);
    int r = wrapper->transit ? vault_unwrap(wrapper, wrapped, out, err) : direct_unwrap(wrapper, wrapped, out, err);
    /* Data that was sealed under a wrong answer would be lost. */
    if (r == 0 && !seal_opens(out, record_key_of("check", wrapper->tenant).text, span_of_field(stored->check)))
        return error_set(err, -EACCES, "what was unwrapped is not the tenant's data key");
    return r;
}

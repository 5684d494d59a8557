/* A data key under a tenant's key of either kind. A credential is the key itself, or the token for its Vault. */
#pragma once

#include "lib/seal.h"
#include "proto/broker_store.pb-c.h"
#include "services/credbroker/outbound.h"

struct wrapper {
    const struct outbound *outbound;
    const char *tenant;
    const Bus__TransitKey *transit; /* NULL for a key that was given directly. */
    struct span credential;         /* A token has a NUL past its end. */
};

/* `check` is what wrapping_open() knows the right data key by. */
int wrapping_make(const struct wrapper *wrapper, const struct seal_key *data_key, struct buffer *wrapped,
                  struct buffer *check, struct error *err);

/* -EACCES if the credential does not open it. See also transit_unwrap(). */
int wrapping_open(const struct wrapper *wrapper, const Bus__TenantKey *stored, struct seal_key *out, struct error *err);

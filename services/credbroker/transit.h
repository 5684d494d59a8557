/* Wrapping a data key with the transit engine of a tenant's Vault, where the wrapping key stays. */
#pragma once

#include "lib/seal.h"
#include "proto/broker.pb-c.h"
#include "services/credbroker/outbound.h"

/* Whether the tenant's text is fit for a URL and for headers: ERROR_INVALID, with the field as a detail. */
int transit_check(const Bus__TransitKey *key, const char *token, struct error *err);

/* These wait for Vault. A refusal by Vault is -EACCES, and an address that is closed to tenants -EPERM. Any other
 * failure is ERROR_UNAVAILABLE. */
int transit_wrap(const struct outbound *outbound, const Bus__TransitKey *key, const char *token,
                 const struct seal_key *data_key, struct buffer *out, struct error *err);
int transit_unwrap(const struct outbound *outbound, const Bus__TransitKey *key, const char *token, struct span wrapped,
                   struct seal_key *out, struct error *err);

/* These read Vault's JSON. No I/O. */
int transit_parse_wrapped(struct span reply, struct buffer *out, struct error *err);
int transit_parse_unwrapped(struct span reply, struct seal_key *out, struct error *err);

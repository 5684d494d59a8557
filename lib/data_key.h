/* The key that seals a tenant's stored data. It is made when the tenant first brings a key of its own, which wraps it,
 * and never changes: a rotation only wraps it anew. Hold it for one operation, so that a withdrawal takes effect. */
#pragma once

#include "lib/bus.h"

#define DATA_KEY_BYTES 32

/* Declare as `CLEANUP(data_key_clear) struct data_key key = { 0 };`. Derive a key from it for each use. */
struct data_key {
    bool is_set; /* Otherwise the tenant has brought no key, and its data is stored in the clear. */
    uint8_t bytes[DATA_KEY_BYTES];
};

/* Asks the broker. A key that is withdrawn, here or in the tenant's Vault, is ERROR_CONFLICT with the detail
 * reason=key_withdrawn. A broker or a Vault that cannot be reached is ERROR_UNAVAILABLE or ERROR_TIMEOUT, but
 * with no broker the bucket can still tell that a tenant has no key. */
int data_key_fetch(struct bus *bus, const char *tenant, struct deadline deadline, struct data_key *out,
                   struct error *err);

/* Whether the failure is that of a withdrawn key. */
bool data_key_is_withdrawn(const struct error *err);

/* Makes a refusal, whose message is set, into that one. Returns a negative errno. */
int data_key_mark_withdrawn(struct error *err);

void data_key_clear(struct data_key *key);

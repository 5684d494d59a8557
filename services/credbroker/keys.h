/* Tenants, and the hashes of their API keys. APIs read the keys from a bucket of their own, which holds no secrets. */
#pragma once

#include "services/credbroker/store.h"

/* It makes the tenant if the name is new. A key that another tenant has is ERROR_CONFLICT. `out` is its record. */
int key_add(struct store *store, const Bus__KeyAddRequest *request, struct entry *out, struct error *err);

/* Gives the keys bucket those that it lacks. */
int keys_publish(struct store *store, struct error *err);

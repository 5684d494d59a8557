/* The hashes of API keys. An entry that comes out has a key as its body. */
#pragma once

#include "services/credbroker/store.h"

/* That work, for one tenant. Brokers that race for the last place may each take it. */
#define KEYS_PER_TENANT_MAX 100

/* What clients know a key by: the start of its record's key. */
struct record_key key_id_of(struct record_key key);

/* A key that another tenant has, or that is revoked, is ERROR_CONFLICT. */
int key_add(struct store *store, const Bus__KeyAddRequest *request, struct entry *out, struct error *err);

int key_revoke(struct store *store, const Bus__KeyRequest *request, struct entry *out, struct error *err);

/* Steps `row` through the tenant's keys that are not revoked, as replica_next() does. */
int key_next(struct store *store, const char *tenant, struct row *row, struct error *err);

/* The broker's database: its schema, and tenants with the hashes of their keys. The caller holds sql_lock(). */
#pragma once

#include "lib/sql.h"
#include "proto/broker.pb-c.h"

int store_open(const char *directory, struct sql **out, struct error *err);

/* Durable once it returns. It makes the tenant if the name is new. A key that another tenant has is ERROR_CONFLICT.
 * `out` is for message_free(). */
int key_store_add(struct sql *store, const char *tenant_name, const char *hash, Bus__ApiKey **out, struct error *err);

/* Stops at the first failure. */
typedef int key_visit_fn(void *context, const char *hash, const Bus__ApiKey *key, struct error *err);
int key_store_visit(struct sql *store, key_visit_fn *visit, void *context, struct error *err);
